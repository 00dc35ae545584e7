"""One module for each library, imported only in that library's environment.

Each has `batches(workload, photos, cores)`, an endless iterator of the library's own batches, and
`arrays(batch)`, which is not timed and turns one of them into a `checks.Batch`. `batches` raises
`workloads.Unsupported` for work that the library has no way to do.
"""
