"""A lock for libraries that use numba's own threads, which abort the process if two callers enter at once."""

import threading

NUMBA_THREADS = threading.Lock()
