//! The layouts that a job can have.

use super::Training;
use super::layout::{Layout, LayoutRequest, Offload, Recompute, Schedule};
use crate::error::{Error, Result};
use crate::workload::{AttentionKernel, Selective};

/// The search keeps to the ranges in which the measured runs lie. A user may give more.
const MAX_TP: u32 = 8;
const MAX_VPP: u32 = 12;
const MAX_MICRO_BATCH_TOKENS: u64 = 1 << 17;
const MIN_TOKENS_PER_CONTEXT_RANK: u32 = 2048;

/// Every layout that keeps the given keys and that the stack can run, smaller micro-batches
/// before larger ones. Never empty.
pub fn candidates(training: &Training, request: &LayoutRequest) -> Result<Vec<Layout>> {
    let mut first_flaw = None;
    // Uneven batches waste GPUs, so they are tried only where no batch divides evenly.
    for even in [true, false] {
        let mut layouts = Vec::new();
        Space { training, request, even }.visit(
            &mut |layout| match layout.flaw(&training.workload) {
                None => layouts.push(layout),
                Some(flaw) => first_flaw = Some(flaw),
            },
        );
        if !layouts.is_empty() {
            return Ok(layouts);
        }
    }
    let gpus = training.cluster.gpus();
    Err(Error::new(first_flaw.unwrap_or_else(|| {
        let given = [request.tp, request.pp, request.cp].map(|size| u128::from(size.unwrap_or(1)));
        format!(
            "tp times pp times cp is {}, which does not divide {gpus} GPUs",
            given.iter().product::<u128>()
        )
    })))
}

struct Space<'a> {
    training: &'a Training,
    request: &'a LayoutRequest,
    even: bool,
}

/// The given value, or else every option.
fn choose<T: Copy>(given: Option<T>, options: impl IntoIterator<Item = T>) -> Vec<T> {
    given.map_or_else(|| options.into_iter().collect(), |value| vec![value])
}

fn divisors(of: u32, most: u32) -> impl Iterator<Item = u32> {
    (1..=of.min(most).max(1)).filter(move |&divisor| of.is_multiple_of(divisor))
}

impl Space<'_> {
    fn visit(&self, found: &mut impl FnMut(Layout)) {
        let (request, workload) = (self.request, &self.training.workload);
        let (model, stack, gpus) = (&workload.model, &workload.stack, self.training.cluster.gpus());
        let limit =
            |able: bool, most: u32| if able && model.kind.is_transformer() { most } else { 1 };
        let layers = model.layers + model.mtp_layers;
        let max_tp = limit(stack.tensor_parallel, MAX_TP.min(self.training.fabric.domain()));
        let fused = workload.attention == AttentionKernel::Flash;
        let max_cp =
            limit(stack.context_parallel && fused, workload.seq_len / MIN_TOKENS_PER_CONTEXT_RANK);
        for tp in choose(request.tp, divisors(model.kv_heads, max_tp)) {
            for cp in choose(request.cp, divisors(workload.seq_len, max_cp)) {
                for pp in choose(request.pp, divisors(gpus, limit(stack.pipeline_parallel, layers)))
                {
                    let cells = u64::from(tp) * u64::from(cp) * u64::from(pp);
                    if u64::from(gpus).is_multiple_of(cells) {
                        self.visit_grid(tp, cp, pp, gpus / cells as u32, found);
                    }
                }
            }
        }
    }

    fn visit_grid(&self, tp: u32, cp: u32, pp: u32, dp: u32, found: &mut impl FnMut(Layout)) {
        let (request, workload) = (self.request, &self.training.workload);
        if self.even && !workload.global_batch.is_multiple_of(dp) {
            return;
        }
        let (model, stack) = (&workload.model, &workload.stack);
        let layers = model.layers + model.mtp_layers;
        let batch = workload.global_batch.div_ceil(dp);
        let largest =
            (MAX_MICRO_BATCH_TOKENS * u64::from(cp) / u64::from(workload.seq_len)).min(1024) as u32;
        let usual = |size: &u32| {
            size.is_power_of_two()
                || *size == batch
                || size.is_multiple_of(3) && (size / 3).is_power_of_two()
        };
        let recomputes = choose(request.recompute, self.recomputes());
        let (experts, shardings) =
            (self.expert_splits(tp, dp * cp * tp), self.shardings(tp, dp * cp, pp));
        for micro_batch in choose(request.micro_batch, divisors(batch, largest).filter(usual)) {
            let micro_batches = batch.div_ceil(micro_batch);
            let interleaves = pp > 1 && stack.pipeline_parallel && micro_batches.is_multiple_of(pp);
            let divides = |vpp: &u32| {
                *vpp == 1
                    || layers.is_multiple_of(pp * vpp)
                    || (layers + 2).is_multiple_of(pp * vpp)
            };
            for vpp in
                choose(request.vpp, (1..=if interleaves { MAX_VPP } else { 1 }).filter(divides))
            {
                for (&(ep, expert_tp), &(zero, shard_group)) in
                    experts.iter().flat_map(|e| shardings.iter().map(move |s| (e, s)))
                {
                    recomputes.iter().for_each(|&recompute| {
                        found(Layout {
                            dp,
                            tp,
                            pp,
                            vpp,
                            cp,
                            ep,
                            expert_tp,
                            zero,
                            shard_group,
                            micro_batch,
                            micro_batches,
                            recompute,
                            schedule: request.schedule.unwrap_or(Schedule::OneFOneB),
                            sequence_parallel: tp > 1 && request.sequence_parallel.unwrap_or(true),
                            async_tp: request.async_tp.unwrap_or(false),
                            offload: request.offload.unwrap_or(Offload::None),
                            first_stage_layers: request.first_stage_layers,
                            last_stage_layers: request.last_stage_layers,
                        });
                    });
                }
            }
        }
    }

    /// Repeating fused attention saves nothing, so it is not offered.
    fn recomputes(&self) -> impl Iterator<Item = Recompute> {
        let workload = &self.training.workload;
        let selective = workload.stack.selective.is_some_and(|style| {
            style == Selective::Operation
                || workload.attention == AttentionKernel::Unfused
                || workload.model.latent.is_some()
        });
        Recompute::ALL
            .iter()
            .copied()
            .filter(move |&policy| policy != Recompute::Selective || selective)
    }

    /// Pairs of `ep` and `expert_tp`.
    fn expert_splits(&self, tp: u32, stage_ranks: u32) -> Vec<(u32, u32)> {
        let workload = &self.training.workload;
        let most = if workload.stack.expert_parallel { stage_ranks } else { 1 };
        let whole = workload.has_new_expert_kernels();
        let splits = |ep: u32| {
            let divides = u64::from(stage_ranks).is_multiple_of(u64::from(ep) * u64::from(tp));
            let options = [(tp, divides), (1, !divides || whole && ep > 1 && tp > 1)];
            let options =
                options.into_iter().filter(|(_, offered)| *offered).map(|(split, _)| split);
            choose(self.request.expert_tp, options).into_iter().map(move |split| (ep, split))
        };
        choose(self.request.ep, divisors(workload.model.experts.max(1), most))
            .into_iter()
            .flat_map(splits)
            .collect()
    }

    /// Pairs of `zero` and `shard_group`.
    fn shardings(&self, tp: u32, replicas: u32, pp: u32) -> Vec<(u8, u32)> {
        let (request, workload) = (self.request, &self.training.workload);
        let stages = &workload.stack.zero_stages;
        // Sharding the optimizer moves the same bytes as not sharding it, and saves time and memory.
        let useful = |zero: &u8| {
            if replicas == 1 {
                Some(zero) == stages.first()
            } else {
                *zero > 0 || !stages.contains(&1)
            }
        };
        let in_domain = (self.training.fabric.domain() / tp).max(1);
        let groups = |zero: u8| {
            // A given stage means plain sharding, unless the group is given too.
            let hybrid = request.zero.is_none()
                && zero == 3
                && pp == 1
                && in_domain > 1
                && in_domain < replicas
                && replicas.is_multiple_of(in_domain);
            let options = [replicas].into_iter().chain(hybrid.then_some(in_domain));
            choose(request.shard_group, options).into_iter().map(move |group| (zero, group))
        };
        choose(request.zero, stages.iter().copied().filter(useful))
            .into_iter()
            .flat_map(groups)
            .collect()
    }
}
