"""The mathematics, on arrays that can be sliced by rows and an executor of row blocks."""
