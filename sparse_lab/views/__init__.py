"""Pictures: traced steps become SVG, and SVG becomes widgets and pages."""
