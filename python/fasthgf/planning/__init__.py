"""Choosing actions by looking ahead through a network's own beliefs."""

from fasthgf.planning.actions import Action
from fasthgf.planning.agent import Agent, Episode
from fasthgf.planning.planner import Plan, plan
from fasthgf.planning.rollouts import Trajectory

__all__ = ["Action", "Agent", "Episode", "Plan", "Trajectory", "plan"]
