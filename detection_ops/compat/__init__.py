"""Import paths of other libraries, for code that is moving to this one."""
