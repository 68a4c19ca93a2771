"""A planning agent beside a greedy one on a changing bandit.

A safe arm always pays 0.48. A risky arm pays 1 with probability 0.9 or 0.1, and switches between
the two at random. Only pulling it shows which holds now.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from fasthgf import Network
from fasthgf.planning import Action, Agent
from fasthgf.plots import style

SAFE, TRIALS, SWITCH = 0.48, 150, 1 / 40
HORIZONS = {"Greedy": 1, "Planning": 4}


class ChangingBandit:
    """Gymnasium's interface. Its luck depends on the seed alone, so all agents meet the same."""

    def reset(self, *, seed: int | None = None) -> tuple[None, dict]:
        generator = np.random.default_rng(seed)
        switches = np.cumsum(generator.random(TRIALS) < SWITCH) + generator.integers(2)
        self.chances = np.where(switches % 2, 0.9, 0.1)
        self.payouts = iter(1.0 * (generator.random(TRIALS) < self.chances))
        return None, {}

    def step(self, action: int) -> tuple[float | None, float, bool, bool, dict]:
        payout = next(self.payouts)
        return (payout, payout, False, False, {}) if action else (None, SAFE, False, False, {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="changing-bandit.png", help="where to save the figure")
    parser.add_argument("--quick", action="store_true", help="play 10 runs, not 200")
    options = parser.parse_args()
    count = 10 if options.quick else 200

    network = Network().add_nodes(kind="binary-state")
    # Left alone, the belief drifts back to even odds, so a greedy agent also tries again in time.
    network.add_nodes(value_children=0, tonic_volatility=-1.0, autoconnection_strength=0.97)
    actions = [Action(reward=SAFE, name="safe"), Action(observes=[0], name="risky")]
    bandit = ChangingBandit()
    episodes = {}
    for name, horizon in HORIZONS.items():
        agent = Agent(network, actions, horizon)
        episodes[name] = [agent.run(bandit, TRIALS, seed) for seed in range(count)]
    rewards = {name: np.array([run.rewards for run in runs]) for name, runs in episodes.items()}
    for name, earned in rewards.items():
        print(f"{name}: {earned.sum(axis=1).mean():.1f} a run")
    lead = (rewards["Planning"] - rewards["Greedy"]).sum(axis=1)
    print(f"Lead: {lead.mean():.1f}, standard error {lead.std(ddof=1) / np.sqrt(count):.1f}")

    one, totals = style.panels([1.0, 1.0], figsize=(8, 4.6))
    bandit.reset(seed=0)
    one.plot(bandit.chances, color=style.GREY, linewidth=1, label="Risky arm's true chance")
    looks = {"Greedy": (style.RED, "--", -0.06), "Planning": (style.BLUE, "-", 1.06)}
    for name, (colour, line, height) in looks.items():
        episode, look = episodes[name][0], {"color": colour, "linestyle": line}
        one.plot(episode.beliefs[0]["expected_mean"], label=f"{name}: prediction", **look)
        pulls = np.flatnonzero(episode.choices)
        one.plot(
            pulls, np.full(len(pulls), height), "|", color=colour, label=f"{name}: risky pulls"
        )
        excess = (rewards[name] - SAFE).cumsum(axis=1)
        mean, error = excess.mean(axis=0), 1.96 * excess.std(axis=0, ddof=1) / np.sqrt(count)
        totals.plot(mean, label=name, **look)
        totals.fill_between(
            range(TRIALS), mean - error, mean + error, color=colour, alpha=0.2, lw=0
        )
    one.set_title("The first run", loc="left", fontsize="medium")
    totals.set_title(f"Mean of {count} runs, with its 95% interval", loc="left", fontsize="medium")
    one.set(ylabel="Probability")
    totals.set(ylabel="Earned above\nthe safe arm", xlabel="Trial")
    for ax in one, totals:
        style.finish(ax)
    plt.savefig(options.figure, dpi=90)


if __name__ == "__main__":
    main()
