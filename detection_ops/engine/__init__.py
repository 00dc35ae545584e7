"""Plans and renderers. Each step moves the annotations at once, and pixels are drawn at the end."""
