//! One run of a plan: its sources, narrowed by their indexes.

use std::sync::Arc;

use super::Plan;
use super::dataset::Member;
use super::vigil::Vigil;
use crate::Result;
use crate::series::Span;
use crate::source::Listing;

pub(super) struct Pass {
    pub(super) plan: Plan,
    /// The sources that may have something to give, in the dataset's order.
    pub(super) inputs: Vec<Input>,
    pub(super) vigil: Arc<Vigil>,
    /// The times to give.
    pub(super) span: Span,
    /// Those, and the times around them that a choice among replicas looks at.
    pub(super) context: Span,
    /// Whether series come as they are stored, one source after another, because the caller wants no order.
    pub(super) is_unordered: bool,
}

pub(super) struct Input {
    /// Its position in the dataset.
    pub(super) member: usize,
    pub(super) listing: Arc<dyn Listing>,
}

impl Pass {
    pub(super) fn new(plan: Plan) -> Result<Self> {
        let select = |member: &Member| {
            let (info, selection) = (member.source.info(), plan.selection(member));
            // A source that only stands for missing time fails when opened, so it must not be opened as mere context.
            let needed = if info.is_placeholder { Span::of(&plan.time_range, info.unit) } else { selection.span };
            if needed.overlaps(info.span) { member.source.select(&selection) } else { Ok(None) }
        };
        let listings = plan.dataset.each(select)?.into_iter().enumerate();
        let inputs = listings.filter_map(|(member, listing)| Some(Input { member, listing: listing? }));
        let inputs: Vec<_> = inputs.filter(|input| input.listing.group_count() > 0).collect();
        let members = || inputs.iter().map(|input| &plan.dataset.members()[input.member]);
        Ok(Self {
            vigil: Vigil::new(members().flat_map(|member| member.source.info().watches.clone()).collect()).into(),
            span: plan.span(),
            context: Span::of(&plan.dataset.with_context(&plan.time_range), plan.dataset.unit()),
            is_unordered: plan.in_any_order
                && !Member::any_overlap(members())
                && !inputs.iter().any(|input| input.listing.may_repeat_series()),
            inputs,
            plan,
        })
    }

    pub(super) fn member(&self, input: usize) -> &Member {
        &self.plan.dataset.members()[self.inputs[input].member]
    }

    /// Whether each group of this input holds its own stretch of the order of series.
    pub(super) fn has_ordered_groups(&self, input: usize) -> bool {
        !self.member(input).source.is_relabeled()
    }
}
