"""One step for each artifact of a source. Each gives its key, and leaves the work itself to the executor."""

from nearfar.dr_tasks.methods.method import Fit
from nearfar.dr_tasks.quality.assessment import check_map
from nearfar.errors import Refused
from nearfar.flows.job import SourceJob
from nearfar.flows.planning.plan import Fitting, Plan, Planned
from nearfar.flows.stages import embedding as embeddings
from nearfar.flows.stages import truth
from nearfar.flows.stages import update as succession
from nearfar.flows.stages.assessment import assessment_ref, obtain_assessments
from nearfar.flows.stages.distances import build_distances, distances_ref, with_distances
from nearfar.flows.stages.embedding import Inputs
from nearfar.flows.stages.graph import build_graph, graph_ref
from nearfar.flows.stages.profile import build_profile, profile_ref
from nearfar.flows.stages.space import make_bank, make_space, open_space
from nearfar.flows.study.choices import STORED
from nearfar.storage.core.artifact import Artifact
from nearfar.storage.core.runs import all_runs
from nearfar.storage.readers.maps import read_map


def ingest(work: SourceJob) -> str:
    job, source = work.job, work.source
    with work.stage("bank") as (executor, done):
        data = job.given.data.get(source.path)
        work.bank, reused = make_bank(
            source, source, job.store, executor, work.study.seeds[0], data, job.given.labels
        )
        done(work.bank.ref, reused)
    return work.bank.ref


def encode(work: SourceJob, bank: str) -> str:
    with work.stage("space") as (executor, done):
        work.stored, reused = make_space(work.bank, work.source, work.job.store, executor)
        done(work.stored.ref, reused)
    work.space = open_space(work.stored)
    work.space = with_distances(work.space, work.job.store.find(distances_ref(work.stored.ref)))
    return work.stored.ref


def distances(work: SourceJob, space: str) -> str:
    stored = work.obtain(
        "distances",
        distances_ref(space),
        lambda draft, on: build_distances(draft, work.space, on),
    )
    work.space = with_distances(work.space, stored)
    return stored.ref


def neighbours(work: SourceJob, space: str, k: int) -> str:
    ref = graph_ref(space, work.space, k)
    work.graphs[k] = work.obtain(f"graph k={k}", ref, lambda draft, on: build_graph(draft, work.space, k, on))
    return ref


def profile(work: SourceJob, space: str, k: int) -> str:
    graph = work.graphs[k]
    ref = profile_ref(space, graph)
    return work.obtain("profile", ref, lambda draft, on: build_profile(draft, work.space, graph, on)).ref


def start(work: SourceJob, space: str, fitting: Fitting) -> str:
    work.start = _fitted(work, "start", fitting, None, shared=True)
    return work.start.ref


def reduce(work: SourceJob, space: str, planned: Planned) -> str:
    wanted, name, fitting = planned.wanted, planned.wanted.name, planned.fitting
    assert fitting is not None
    first = _to_polish(work, wanted.polishes, fitting) if wanted.polishes else None
    previous = succession.previous_map(work, name, fitting.recipe) if work.as_tasks else None
    with work.job.turns:
        if previous and previous.same_recipe and work.study.update == "place" and not wanted.again:
            work.maps[name] = succession.extended(work, name, previous)
        else:
            fitted = _fitted(work, name, fitting, first, again=wanted.again)
            work.maps[name] = succession.aligned(work, fitted, previous) if previous else fitted
    return work.maps[name].ref


def adopt(work: SourceJob, space: str, name: str) -> str:
    """A map that was made elsewhere."""
    given = work.job.given.maps.get(name)
    if given is None:
        given = read_map(work.study.embeddings[name], work.bank.ids[work.stored.kept])
    fit = Fit(check_map(given, work.space.items, f"The map {name}"))
    recipe = {"method": embeddings.GIVEN, "form": embeddings.GIVEN, "dims": fit.coordinates.shape[1]}
    ref = embeddings.given_ref(space, fit.coordinates)
    work.maps[name] = work.obtain(
        name, ref, lambda draft, _: embeddings.write_fit(draft, fit, recipe, None), False
    )
    return ref


def assess(work: SourceJob, space: str, plan: Plan) -> dict[str, truth.Scored]:
    refs = {name: assessment_ref(space, stored, plan.sampling) for name, stored in work.maps.items()}
    with work.stage("scores") as (executor, done):
        wanted = {ref: work.maps[name] for name, ref in refs.items()}
        built = obtain_assessments(work.job.store, work.space, wanted, plan.sampling, executor)
        scored = truth.scored(work, wanted, executor)
        done(min(built or wanted), not built)
    return {name: scored[ref] for name, ref in refs.items()}


def _to_polish(work: SourceJob, name: str, fitting: Fitting) -> Artifact:
    found, store = work.maps.get(name), work.job.store
    if found is None and name.startswith(STORED):
        results = (result for record in all_runs(store) for result in record.results)
        if not any((result.embedding, result.space) == (name, work.stored.ref) for result in results):
            raise Refused(f"No run in this store has {name} as a map of this data, prepared in this way.")
        found = store.find(name)
    if found is None:
        raise Refused(f"There is no map {name} to polish.")
    if (dims := found.attrs["recipe"]["dims"]) != fitting.recipe.dims:
        raise Refused(f"The map to polish, {name}, has {dims} dimensions, not {fitting.recipe.dims}.")
    return found


def _fitted(
    work: SourceJob,
    stage: str,
    fitting: Fitting,
    first: Artifact | None,
    again: bool = False,
    shared: bool = False,
) -> Artifact:
    """`first` takes the place of the shared start."""
    recipe = fitting.recipe
    if first is None and "start" in recipe.needs and (first := work.start) is None:
        raise RuntimeError("Its start could not be computed.")
    inputs = Inputs(work.graphs.get(fitting.width or 0), first)
    return work.obtain(
        stage,
        embeddings.embedding_ref(work.job.store, work.stored.ref, recipe, inputs, again),
        lambda draft, on: embeddings.build_embedding(draft, work.space, recipe, inputs, fitting.blocked, on),
        shared,
    )
