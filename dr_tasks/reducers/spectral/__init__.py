"""Methods that solve an eigenproblem."""
