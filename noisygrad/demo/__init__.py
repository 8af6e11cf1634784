"""An interactive page for teaching. `view` renders settings as HTML without a browser, and `server` serves it."""
