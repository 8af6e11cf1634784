"""Problems given as text. Only `problems` and `extended` can be imported without loading SymPy."""
