"""Every op, written once over the primitives of `sparse_lab.backends`."""
