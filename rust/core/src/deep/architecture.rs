//! What a network is made of, and where the engine keeps its numbers.

use strum::{EnumCount, EnumString, VariantNames};

use crate::exec::LINE;
use crate::num::Precision;
use crate::rules::coupling::Coupling;
use crate::rules::volatility::Scheme;
use crate::{Result, ensure};

/// A unit's program grows with its volatility children, and in the blended schemes with their square.
const MOST_VOLATILITY_CHILDREN: usize = 2048;
const MOST_BLENDED_CHILDREN: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Volatile,
    Binary,
    Categorical,
    Continuous,
}

/// What each unit stores: its state, then its parameters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumCount, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    Mean,
    Precision,
    ExpectedMean,
    ExpectedPrecision,
    ConditionalExpectedPrecision,
    EffectivePrecision,
    ValuePredictionError,
    MeanVol,
    PrecisionVol,
    ExpectedMeanVol,
    ExpectedPrecisionVol,
    EffectivePrecisionVol,
    VolatilityPredictionError,
    /// The weighted error that the layer under the top last handed up.
    RoutedError,
    TonicVolatilityVol,
    TonicVolatility,
    TonicDrift,
    AutoconnectionStrength,
}

impl Field {
    /// Whether one sample hands it on to the next.
    pub fn is_carried(self, kind: Kind) -> bool {
        matches!(self, Self::Precision | Self::MeanVol | Self::PrecisionVol)
            || (self == Self::Mean && kind == Kind::Continuous)
    }
}

/// The weights by which a layer predicts an earlier one.
#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub child: usize,
    pub dense: bool,
    pub bias: bool,
}

/// The edges by which a continuous layer sets the volatility of an earlier one.
#[derive(Debug, Clone, Copy)]
pub struct VolatilityLink {
    pub child: usize,
    pub dense: bool,
    /// The strength of every edge.
    pub coupling: f64,
}

#[derive(Debug, Clone)]
pub struct Layer {
    pub size: usize,
    pub kind: Kind,
    /// None for a function that no program expresses, which whoever runs the plan must supply.
    pub coupling: Option<Coupling>,
    /// Whether each unit of a volatile layer has a volatility level of its own.
    pub volatility_parent: bool,
    pub link: Option<Link>,
    pub volatility_link: Option<VolatilityLink>,
}

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub precision: Precision,
    pub scheme: Scheme,
    pub max_posterior_precision: f64,
    pub precision_clipping_value: f64,
    pub update_input_layer: bool,
    pub predict_precision: bool,
    pub feedforward_uncertainty: bool,
    pub tonic_volatility: bool,
    pub mean_field: bool,
}

/// A layer's units, rounded up to whole lines of lanes.
pub fn padded(size: usize) -> usize {
    size.next_multiple_of(LINE)
}

/// Layers, output first.
///
/// The units' table has a row per [`Field`], which holds each padded layer in turn. The weights are
/// one array that holds each layer's in turn. A dense matrix is cut into panels of [`LINE`] child
/// units; a panel has a line per unit of the layer, then one for the bias. A one-to-one link is its
/// padded diagonal.
#[derive(Debug, Clone)]
pub struct Architecture {
    pub(super) layers: Vec<Layer>,
    pub(super) options: Options,
    unit_starts: Vec<usize>,
    weight_starts: Vec<usize>,
}

impl Architecture {
    pub fn new(layers: Vec<Layer>, options: Options) -> Result<Self> {
        let (mut unit_starts, mut weight_starts) = (vec![0], vec![0]);
        for (index, layer) in layers.iter().enumerate() {
            let fits = |child: usize, dense: bool| {
                child < index && (dense || layers[child].size == layer.size)
            };
            let continuous = layer.kind == Kind::Continuous;
            let chained = layer.link.map(|link| link.child) == index.checked_sub(1);
            ensure!(
                (1..1 << 28).contains(&layer.size)
                    && continuous == (layers[0].kind == Kind::Continuous)
                    && (continuous || chained)
                    && layer.link.is_none_or(|link| fits(link.child, link.dense))
                    && layer
                        .volatility_link
                        .is_none_or(|link| continuous && fits(link.child, link.dense))
                    && layer.link.is_none_or(|link| link.dense || !link.bias),
                "layer {index} does not fit the layers before it"
            );
            let blended = matches!(options.scheme, Scheme::Robust | Scheme::Unbounded);
            let dense = layer.volatility_link.filter(|link| link.dense);
            let limit = if blended { MOST_BLENDED_CHILDREN } else { MOST_VOLATILITY_CHILDREN };
            ensure!(
                dense.is_none_or(|link| layers[link.child].size <= limit),
                "Each unit of layer {index} would have more than {limit} volatility children, the \
                 most that this scheme takes. Use volatility_fully_connected=False."
            );
            let weights = layer.link.map_or(0, |link| match link.dense {
                true => padded(layers[link.child].size) * (layer.size + usize::from(link.bias)),
                false => padded(layer.size),
            });
            unit_starts.push(unit_starts[index] + padded(layer.size));
            weight_starts.push(weight_starts[index] + weights);
        }
        Ok(Self { layers, options, unit_starts, weight_starts })
    }

    pub fn precision(&self) -> Precision {
        self.options.precision
    }

    /// Where each layer starts in a row of the units' table, then the row's length.
    pub fn unit_starts(&self) -> &[usize] {
        &self.unit_starts
    }

    /// Where each layer's weights start, then the length of all.
    pub fn weight_starts(&self) -> &[usize] {
        &self.weight_starts
    }

    pub(super) fn unit_values(&self) -> usize {
        Field::COUNT * self.unit_starts[self.layers.len()]
    }

    pub(super) fn weight_values(&self) -> usize {
        self.weight_starts[self.layers.len()]
    }

    pub(super) fn field_start(&self, layer: usize, field: Field) -> usize {
        field as usize * self.unit_starts[self.layers.len()] + self.unit_starts[layer]
    }

    pub(super) fn link(&self, layer: usize) -> Link {
        self.layers[layer].link.expect("only layers with weights have products")
    }

    /// The lines in each panel of a dense matrix.
    pub(super) fn lines(&self, layer: usize) -> usize {
        self.layers[layer].size + usize::from(self.link(layer).bias)
    }
}
