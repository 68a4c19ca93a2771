import matplotlib.pyplot as plt
import numpy as np
import pytest
from kinds.sources import SOURCES, filter_of

from fasthgf import Network


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def line(ax, label):
    return next(line.get_ydata() for line in ax.lines if line.get_label() == label)


@pytest.mark.parametrize("name", SOURCES)
def test_a_filter_shows_its_mean_and_its_surprise(name):
    source = SOURCES[name]
    network = filter_of(name, nus=1e9, xis=source.moments(**source.truth))
    panel, strip = network.input_data(source.draw(20)).plot_nodes(0)
    mean = source.frozen(**source.truth).mean
    np.testing.assert_allclose(
        panel.lines[0].get_ydata(), np.ravel(mean() if callable(mean) else mean)[0], rtol=1e-6
    )
    np.testing.assert_array_equal(line(strip, "Node 0"), network.node_trajectories[0]["surprise"])


def test_a_categorical_input_shows_a_line_per_category():
    network = Network().add_nodes(kind="categorical-state", n_categories=2).input_data([0, 1, 1])
    panel = network.plot_trajectories()[5]
    np.testing.assert_array_equal(
        line(panel, "Category 1"), network.node_trajectories[0]["mean"][:, 1]
    )


def test_clusters_show_from_the_trial_that_opens_them():
    network = Network().add_nodes(kind="dp-state", batch_size=3, alpha=0.1)
    network.add_nodes(kind="ef-state", n_nodes=3, value_children=0).input_data([-9, -9, 9, -9])
    (panel,) = network.plot_nodes(0)
    assert np.isnan(line(panel, "Cluster 1")).tolist() == [True, True, False, False]
    dots = [each.get_ydata() for each in panel.lines if each.get_marker() == "o"]
    np.testing.assert_array_equal(np.isnan(dots), [[0, 0, 1, 0], [1, 1, 0, 1]])
