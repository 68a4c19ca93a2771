import matplotlib.pyplot as plt
import numpy as np
import pytest
from networks import binary_network, chain, reversals

from fasthgf import Network


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_diagram_shows_names_kinds_parameters_and_strengths():
    network = binary_network(levels=2).add_nodes(
        volatility_children=([1], [0.25]), tonic_volatility=-2.5, name="cost in $_{ or $"
    )
    ax = network.add_nodes(value_children=1, coupling_fn=np.tanh).plot_network("graphviz")
    ax.figure.canvas.draw()
    text = "\n".join(label.get_text() for label in ax.texts)
    for part in ("cost in", "binary input", "tonic volatility -2.5", "0.25", "tanh"):
        assert part in text
    key = [label.get_text() for label in ax.get_legend().get_texts()]
    assert {"value coupling", "volatility coupling"} <= set(key)
    places = np.array([line.get_xydata()[0] for line in ax.lines])
    assert places[:, 1].tolist() == [0, 1, 2, 2] and abs(places[2, 0] - places[3, 0]) >= 1


def test_large_diagram_stays_bounded():
    network = Network().add_nodes(n_nodes=300).add_nodes(value_children=list(range(300)))
    assert network.plot_network().figure.get_size_inches().max() < 30
    with pytest.raises(ValueError, match="add_nodes"):
        Network().plot_network()


def test_correlations_leave_out_constant_columns():
    network = chain().input_data(reversals(60))
    ax = network.plot_correlations()
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert "x_1_mean" in names and not {"x_0_precision", "x_1_observed", "time"} & set(names)
    expected = np.corrcoef(network.to_pandas()[names].to_numpy().T)
    np.testing.assert_allclose(ax.images[0].get_array(), expected, atol=1e-9)
    with pytest.raises(ValueError, match="input_data"):
        chain().plot_correlations()
