# Without this file, a stray `tests` package that endaq installs would hide this one.
