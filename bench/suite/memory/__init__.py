"""Kernels without tensor cores, as a user would write them from the docs, each beside its fastest peer."""
