import matplotlib.pyplot as plt
import numpy as np
import pytest
from networks import binary_network, chain, reversals
from numpy.testing import assert_allclose

from fasthgf.model import DivergenceWarning


def labelled(ax):
    return dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))


def test_panels_run_from_the_top_node_down_to_the_strips():
    data, network = reversals(50), binary_network()
    network.attributes[0]["name"] = "Win $1 or $_"
    data[5] = np.nan
    network.input_data(data)
    axs = network.plot_trajectories(
        show_total_surprise=True,
        show_learning_rate=True,
        responses=data,
        true_probability=np.full(50, 0.8),
        block_edges=[25],
    )
    axs[0].figure.canvas.draw()
    assert [ax.get_title("left") for ax in axs[:3]] == [
        "Node 2: continuous",
        "Node 1: continuous",
        r"Win \$1 or \$_: binary input",
    ]
    assert [ax.get_ylabel().split()[0] for ax in axs[3:]] == ["Learning", "Surprise", "Total"]
    assert_allclose(
        labelled(axs[1])["Prediction"].get_ydata(), network.node_trajectories[1]["expected_mean"]
    )
    assert labelled(axs[2])["Missed response"].get_xdata() == [5]
    assert "95% interval" in labelled(axs[0])


def test_the_users_axes_are_drawn_in():
    network, (_, ax) = chain().input_data([1.0, 2.0], time_steps=[1, 3]), plt.subplots()
    axs = network.plot_nodes(1, axs=ax, show_posterior=True)
    assert (axs[0], len(axs), axs[1].get_xlabel()) == (ax, 2, "Time")
    assert list(labelled(ax)["Posterior mean"].get_xdata()) == [1, 4]
    with pytest.raises(ValueError, match="needs 2 axes"):
        network.plot_trajectories(axs=ax)


def test_a_long_run_is_binned_and_its_divergence_marked():
    network = binary_network(volatility_updates="unbounded")
    with pytest.warns(DivergenceWarning):
        network.input_data(reversals(100_000))
    lines = labelled(network.plot_trajectories()[0])
    assert len(lines["Prediction"].get_xdata()) == 2000
    assert lines["Diverged at node 0"].get_xdata()[0] == network.divergence.trial
