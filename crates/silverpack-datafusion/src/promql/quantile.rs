//! The aggregate `histogram_quantile`. It adds up the histograms in a group, then estimates the quantile.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;
use silverpack::scan::histogram_type;

use super::classic::Classic;
use super::native::Native;

pub(crate) fn histogram_quantile() -> AggregateUDF {
    HistogramQuantile(Signature::user_defined(Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct HistogramQuantile(Signature);

impl AggregateUDFImpl for HistogramQuantile {
    fn name(&self) -> &str {
        "histogram_quantile"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [_, DataType::Struct(_)] => Ok(vec![DataType::Float64, histogram_type()]),
            // Text is read later, once for each entry of a dictionary, and may be no number.
            [_, bound, _] if !bound.is_nested() => Ok(vec![DataType::Float64, bound.clone(), DataType::Float64]),
            _ => plan_err!("write histogram_quantile(0.99, le, value), or histogram_quantile(0.99, histogram)"),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let sum = if args.input_fields.len() == 2 { Native::state_type() } else { Classic::state_type() };
        let field = |(name, data_type)| Arc::new(Field::new(format_state_name(args.name, name), data_type, true));
        Ok([("quantile", DataType::Float64), ("sum", sum)].map(field).into())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(if is_native(&args)? {
            Box::new(Groups::<Native>::default())
        } else {
            Box::new(Groups::<Classic>::default())
        })
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(if is_native(&args)? {
            Box::new(Groups::<Native>::default())
        } else {
            Box::new(Groups::<Classic>::default())
        })
    }
}

fn is_native(args: &AccumulatorArgs) -> Result<bool> {
    if args.is_distinct {
        return plan_err!("histogram_quantile does not take DISTINCT");
    }
    Ok(args.exprs.len() == 2)
}

/// A sum of histograms of one kind.
pub(super) trait HistogramSum: Debug + Default + Send + Sync + 'static {
    type Term;

    /// The terms in the arguments after the quantile, each with its row.
    fn terms(arguments: &[ArrayRef]) -> Result<Vec<(usize, Self::Term)>>;
    fn add(&mut self, term: Self::Term);
    /// The estimate for a quantile from 0 to 1, unless nothing usable was added.
    fn estimate(&self, quantile: f64) -> Option<f64>;
    /// The bytes that it has allocated.
    fn size(&self) -> usize;

    fn state_type() -> DataType;
    fn state<'a>(sums: impl Iterator<Item = &'a Self> + Clone) -> Result<ArrayRef>;
    fn terms_of_state(state: &ArrayRef) -> Result<Vec<(usize, Self::Term)>>;
}

#[derive(Debug, Default)]
struct Groups<Sum> {
    /// Each group's quantile, and its sum.
    groups: Vec<(Option<f64>, Sum)>,
    allocated: usize,
}

impl<Sum: HistogramSum> Groups<Sum> {
    fn add(
        &mut self,
        quantiles: &ArrayRef,
        terms: impl IntoIterator<Item = (usize, Sum::Term)>,
        group_of: &[usize],
        groups: usize,
    ) -> Result<()> {
        self.groups.resize_with(groups, Default::default);
        let quantiles = quantiles.as_primitive::<Float64Type>();
        for (row, term) in terms.into_iter().filter(|(row, _)| quantiles.is_valid(*row)) {
            let ((known, sum), quantile) = (&mut self.groups[group_of[row]], quantiles.value(row));
            if known.replace(quantile).is_some_and(|known| known.to_bits() != quantile.to_bits()) {
                return exec_err!("the quantile of histogram_quantile must be the same for all rows of a group");
            }
            self.allocated -= sum.size();
            sum.add(term);
            self.allocated += sum.size();
        }
        Ok(())
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<(Option<f64>, Sum)> {
        let taken = emit_to.take_needed(&mut self.groups);
        self.allocated -= taken.iter().map(|(_, sum)| sum.size()).sum::<usize>();
        taken
    }
}

fn estimate((quantile, sum): &(Option<f64>, impl HistogramSum)) -> Option<f64> {
    match (*quantile)? {
        quantile @ 0.0..=1.0 => sum.estimate(quantile),
        // Infinite on the side where it lies outside, and NaN for NaN.
        outside => sum.estimate(0.0).map(|_| outside * f64::INFINITY),
    }
}

impl<Sum: HistogramSum> GroupsAccumulator for Groups<Sum> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        group_of: &[usize],
        filter: Option<&BooleanArray>,
        groups: usize,
    ) -> Result<()> {
        let passes = |row: usize| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
        self.add(&values[0], Sum::terms(&values[1..])?.into_iter().filter(|(row, _)| passes(*row)), group_of, groups)
    }

    fn merge_batch(&mut self, state: &[ArrayRef], group_of: &[usize], groups: usize) -> Result<()> {
        self.add(&state[0], Sum::terms_of_state(&state[1])?, group_of, groups)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(self.take(emit_to).iter().map(estimate).collect::<Float64Array>()))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let groups = self.take(emit_to);
        let quantiles: Float64Array = groups.iter().map(|(quantile, _)| *quantile).collect();
        Ok(vec![Arc::new(quantiles), Sum::state(groups.iter().map(|(_, sum)| sum))?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut each_row, rows) = (Self::default(), values[0].len());
        GroupsAccumulator::update_batch(&mut each_row, values, &Vec::from_iter(0..rows), filter, rows)?;
        GroupsAccumulator::state(&mut each_row, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.allocated + self.groups.capacity() * size_of::<(Option<f64>, Sum)>()
    }
}

/// One group.
impl<Sum: HistogramSum> Accumulator for Groups<Sum> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, state, &vec![0; state[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.groups.first().and_then(estimate).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.groups.resize_with(1, Default::default);
        GroupsAccumulator::state(self, EmitTo::All)?.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + GroupsAccumulator::size(self)
    }
}
