"""Runs and trains a tree of parts."""

from fasthgf.model.pipeline.runner import FusedPipeline, step_report

__all__ = ["FusedPipeline", "step_report"]
