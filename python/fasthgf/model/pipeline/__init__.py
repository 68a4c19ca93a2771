"""Pipelines: trees of networks and fixed functions. The public names are in `fasthgf.model` and in
its modules `hybrid`, `fused`, `conv`, `transformer`, `transplant` and `error_types`."""
