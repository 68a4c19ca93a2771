"""Every entry point as a function of keywords, with arguments that work and a numeric result."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from networks import binary_network, chain, reversals

import fasthgf
from fasthgf import Cohort, DeepNetwork, Model, Network, models, response, utils
from fasthgf.inference.posterior.sampling import SamplingWarning
from fasthgf.model import DeepNetworkAdapter, FusedPipeline, PCSequential, conv, gelu_adapter
from fasthgf.optim import adam, sgd
from fasthgf.planning import Action, Agent, plan
from fasthgf.priors import LogNormal, Normal

# Whole numbers throughout, so that every integer type can hold them.
U, Y = reversals(12, period=4), reversals(12, seed=1, period=4)
MASK, STEPS = np.resize([1.0, 1, 0, 1], 12), np.resize([1.0, 2, 0], 12)
ROWS = np.random.default_rng(0).integers(3, size=(6, 3)).astype(float)
LABELS = np.eye(2)[[0, 1, 1, 0, 1, 0]]
OMEGA = "x_1_tonic_volatility"
SERIES = {"inputs": U, "observed": MASK, "time_steps": STEPS}
SCORED = SERIES | {"responses": Y}
ARMS = [Action(reward=0.5), Action(observes=[0])]


class EntryPoint(NamedTuple):
    function: Callable[..., Any]
    arguments: dict[str, Any]

    def __call__(self, **changed):
        return self.function(**self.arguments | changed)


ENTRY_POINTS: dict[str, EntryPoint] = {}


def entry(**arguments):
    def register(function):
        ENTRY_POINTS[function.__name__] = EntryPoint(function, arguments)

    return register


def choice_model(**options):
    return Model(
        binary_network(2),
        **{
            "response": "unit_square_sigmoid",
            "priors": {OMEGA: Normal(-3, 1)},
            "response_parameters": {"inverse_temperature": 2.0},
        }
        | options,
    )


def deep_network(**options):
    network = DeepNetwork(**options).add_layer(2, kind="categorical")
    return network.add_layer(4, coupling_fn="tanh").add_layer(3)


def pipeline(**options):
    first = DeepNetworkAdapter(DeepNetwork().add_layer(3).add_layer(3), sgd(0.1))
    parts = [first, gelu_adapter(), DeepNetworkAdapter(deep_network(), adam(0.01))]
    return FusedPipeline(PCSequential(parts), **options)


class Coin:
    def reset(self, seed=None):
        self.outcomes = iter(U)

    def step(self, action):
        outcome = next(self.outcomes, None)
        return outcome, outcome or 0.0, outcome is None, False, {}


MODEL = choice_model()


@entry(
    volatility_updates="eHGF",
    max_posterior_precision=1e10,
    mean_field_updates=False,
    precision_clipping_value=1e-6,
    backend="rust",
    dtype="float64",
)
def network(**options):
    return binary_network(**options).input_data(U).node_trajectories[1]["mean"]


@entry(
    kind="continuous-state",
    n_nodes=1,
    node_parameters={},
    value_children=[1],
    volatility_children=None,
    value_parents=None,
    coupling_fn=None,
    name="top",
    precision=2.0,
    temp={},
)
def add_nodes(**arguments):
    return chain().add_nodes(**arguments).input_data(U).node_trajectories[1]["mean"]


@entry(n_categories=2, binary_parameters={})
def add_categorical_node(**arguments):
    return Network().add_nodes("categorical-state", **arguments).step(1).last_attributes[0]["mean"]


@entry(
    distribution="normal",
    dimension=1,
    learning="generalised-filtering",
    nus=3.0,
    xis=np.array([0.0, 1.0]),
)
def add_filter_node(**arguments):
    return Network().add_nodes("ef-state", **arguments).input_data(U).last_attributes[0]["xis"]


@entry(batch_size=2, alpha=1.0, sensory_precision=1.0)
def add_clustering_node(**arguments):
    network = (
        Network().add_nodes("dp-state", **arguments).add_nodes("ef-state", 2, value_children=0)
    )
    return network.input_data(U[:3]).last_attributes[0]["n"]


@entry(parent_idxs=2, children_idxs=1, kind="value", coupling_strengths=1.0, coupling_fn=None)
def add_edges(**arguments):
    return chain().add_nodes().add_edges(**arguments).input_data(U).last_attributes[1]["mean"]


@entry(index=1, coupling_type="value", mean=0.0)
def edit_graph(**arguments):
    network = chain()
    parts = utils.add_parent(network.attributes, network.edges, **arguments)
    return len(utils.remove_node(*parts, arguments["index"])[1])


@entry(mean=0.0, value_coupling_children=np.ones(1), temp={}, own=np.ones(2))
def edit_attributes(**edits):
    network = chain()
    network.attributes[1].update(edits)
    return network.input_data(U).to_pandas()["x_1_mean"]


@entry(
    input_data=U,
    time_steps=STEPS,
    observed=MASK,
    input_idxs=(0,),
    record_trajectories=True,
    resume=False,
    missing_inputs="predict",
)
def input_data(**arguments):
    return binary_network().input_data(**arguments).last_attributes[1]["mean"]


@entry(
    response_function=response.binary_softmax_inverse_temperature,
    response_function_inputs=Y,
    response_function_parameters=2.0,
)
def surprise(**arguments):
    return binary_network().input_data(U).surprise(**arguments)


@entry(value=np.array([1.0, 2.0]), time_step=1.0, observed=np.array([1.0, 0.0]))
def step(**arguments):
    network = Network().add_nodes(n_nodes=2).add_nodes(value_children=[0, 1]).step([0.0, 0.0])
    return network.step(**arguments).last_attributes[2]["mean"]


@entry(time_step=1.0)
def predict_next(**arguments):
    return chain().predict_next(**arguments)[1]["expected_precision"]


@entry(n_predictions=3, time_steps=STEPS, rng_key=0)
def sample_paths(**arguments):
    return binary_network(2).sample(**arguments).samples[1]["mean"]


@entry(node_idx=0, xis=np.array([1.0, 2.0]))
def distribution_parameters(**arguments):
    return (
        Network().add_nodes("ef-state").input_data(U).distribution_parameters(**arguments)["mean"]
    )


@entry(
    actions=ARMS,
    horizon=2,
    utility=None,
    information_weight=0.1,
    discount=0.9,
    choice_precision=2.0,
    backup="softmax",
    prune=0.0,
    prune_margin=9.0,
    quadrature_points=5,
    time_step=1.0,
    select=None,
    seed=0,
)
def search(**arguments):
    found = plan(binary_network(2), **arguments)
    return np.append(found.values, found.probabilities)


@entry(horizon=2, rollouts=8, score=None, reward=0.5, observes=[0])
def roll_out(reward, observes, **arguments):
    return plan(chain(), [Action(reward), Action(observes=observes)], **arguments).values


@entry(environment=Coin(), steps=3, seed=0, outcome="observation")
def run_agent(**arguments):
    return Agent(binary_network(2), ARMS).run(**arguments).values


@entry(action=1, outcome=np.ones(1))
def observe(**arguments):
    return Agent(binary_network(2), ARMS).observe(**arguments).plan().values


@entry(
    response="unit_square_sigmoid",
    priors={},
    response_parameters={"inverse_temperature": 2.0},
    derived={},
    missing_inputs="skip",
    feedback="full",
)
def model(**options):
    return choice_model(**options).log_likelihood({}, U, Y)


@entry(mean=0.0, sd=1.0)
def prior(**arguments):
    return choice_model(priors={"x_1_precision": LogNormal(**arguments)}).fit(U, Y).n_scored


@entry(response="softmax", n_arms=2, priors=None, fixed=None, backend="rust")
def ready_model(**options):
    return models.bandit_hgf(**options).log_likelihood({}, U, Y)


@entry(inputs=U)
def ready_model_from_data(inputs):
    return models.continuous_hgf(inputs).log_likelihood({}, U, Y)


@entry(**SCORED, values=-STEPS, covariates=None, executor=None)
def log_likelihood(values, **arguments):
    return MODEL.log_likelihood({OMEGA: values}, **arguments)


@entry(**SCORED, params={OMEGA: -3.0})
def value_and_grad(**arguments):
    return MODEL.value_and_grad(**arguments)[1].get(OMEGA, 0.0)


@entry(**SCORED)
def pointwise_log_likelihood(**arguments):
    return MODEL.pointwise_log_likelihood({}, **arguments)


@entry(**SCORED)
def n_scored(**arguments):
    return MODEL.n_scored(**arguments)


@entry(**SERIES, record=["mean"])
def trajectories(**arguments):
    return MODEL.trajectories({}, **arguments)["x_1_mean"]


@entry(**SERIES)
def regressors(**arguments):
    return MODEL.regressors({}, **arguments)["x_0_surprise"].fillna(0)


@entry(**SERIES, seed=0)
def simulate(**arguments):
    return MODEL.simulate({}, **arguments)


@entry(environment=lambda trial, choice: choice, n_trials=3, seed=0, time_steps=STEPS[:3])
def interact(**arguments):
    return MODEL.interact({}, **arguments).responses


@entry(**SCORED, starts=1, shared=(), executor=None, level=0.9)
def fit(level, **arguments):
    return MODEL.fit(**arguments).intervals(level)[OMEGA]


@entry(**SCORED, draws=4, tune=4, chains=1, seed=0, target_accept=0.8)
def sample_posterior(**arguments):
    with warnings.catch_warnings(action="ignore", category=SamplingWarning):
        return MODEL.sample(**arguments).posterior[OMEGA].values


@entry(predictors={OMEGA: {"age": [1, 2, 4]}}, shared=(), group_sd={OMEGA: 1.0})
def sample_hierarchy(**arguments):
    study = Cohort([U] * 3, [Y] * 3)
    return ENTRY_POINTS["sample_posterior"].function(
        inputs=study, draws=4, tune=4, chains=1, **arguments
    )


@entry(**SCORED, resets=1 - MASK, participants=["a", "b"], chosen=[1, 0])
def cohort(participants, chosen, **data):
    lists = {name: [ENTRY_POINTS["cohort"].arguments[name], own] for name, own in data.items()}
    return MODEL.log_likelihood({}, Cohort(**lists, participants=participants).select(chosen))


@entry(inputs=[U], responses=[Y], observed=None, time_steps=None)
def cohort_lists(**arguments):
    return MODEL.log_likelihood({}, Cohort(**arguments))


@entry(
    table=pd.DataFrame({"id": MASK, "outcome": U, "choice": Y, "at": range(12), "gap": STEPS}),
    participant="id",
    inputs="outcome",
    responses="choice",
    block=None,
    trial="at",
    time_steps="gap",
    mapping=None,
)
def from_dataframe(**arguments):
    return MODEL.log_likelihood({}, Cohort.from_dataframe(**arguments))


@entry(fits=-ROWS, criterion="log_evidence", prior=np.ones(3), drop_failed=False)
def compare(**arguments):
    return fasthgf.compare(**arguments).protected_exceedance


@entry(**SERIES, model=MODEL, params=None, participants=2, seed=0, starts=1)
def recover_parameters(**arguments):
    return fasthgf.recover_parameters(**arguments).fits.theta


@entry(models={"a": MODEL, "b": MODEL}, params=None, criterion="bic")
def recover_models(**arguments):
    return fasthgf.recover_models(inputs=U, participants=2, starts=1, **arguments).confusion


@entry(
    volatility_updates="robust",
    max_posterior_precision=1e10,
    precision_clipping_value=1e-6,
    coupling_fn="relu",
    dtype="float32",
    seed=0,
)
def deep(**options):
    return deep_network(**options).predict(ROWS)


@entry(
    size=3,
    kind="volatile",
    add_constant_input=True,
    coupling_fn="relu",
    volatility_parent=True,
    value_children=None,
    precision=np.ones(3),
)
def add_layer(**arguments):
    return DeepNetwork().add_layer(2).add_layer(**arguments).predict(ROWS)


@entry(layer_sizes=[4, 3], strategy="he", matrix=ROWS[:2, :2].repeat(3, 1)[:, :5])
def weights(layer_sizes, strategy, matrix):
    network = DeepNetwork().add_layer(2).add_layer_stack(layer_sizes)
    others = network.weight_initialisation(strategy).get_weights()[1:]
    return network.set_weights([matrix, *others]).predict(ROWS)


@entry(
    x=ROWS,
    y=LABELS,
    optimiser=adam(0.01),
    learning_kind="standard",
    learning_kwargs=None,
    record=("mean",),
    weight_update=True,
    time_step=1.0,
    epochs=2,
    batch_size=4,
    shuffle=True,
)
def train(**arguments):
    return deep_network().fit(**arguments).predict(ROWS)


@entry(x=ROWS, y=LABELS, lr=0.1, predicted=None, sample_weight=STEPS[:6])
def batch_update(lr, **arguments):
    return deep_network().batch_update(optimiser=sgd(lr), **arguments).input_errors


@entry(x=ROWS, weights=None)
def predict(**arguments):
    return deep_network().predict(**arguments)


@entry(x=ROWS[0], y=LABELS[0], time_step=1.0)
def prediction_and_update(x, y, time_step):
    return deep_network().prediction(x, time_step).update(y, sgd(0.1)).input_error()


@entry(input_data=ROWS, time_steps=STEPS[:6], record=None)
def filter_layers(**arguments):
    network = DeepNetwork().add_layer(3, "continuous").add_layer(3, "continuous")
    return network.input_data(**arguments).predictions


@entry(x=ROWS, target=LABELS, error_fn=None, error_normalisation="rows")
def pipeline_step(x, target, **options):
    return pipeline(**options).step(x, target)[1]


@entry(x=ROWS)
def pipeline_predict(x):
    return pipeline().predict(x)


@entry(x=ROWS.reshape(2, 1, 3, 3), channels=2, height=3, kernel=2, stride=1, pool_kind="max")
def convolution(x, channels, height, kernel, stride, pool_kind):
    block, _ = conv.conv_block(1, channels, height, 3, kernel, stride, pool_kind=pool_kind)
    return FusedPipeline(block).predict(x)
