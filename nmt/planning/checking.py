"""`check`: all that `train` does before step 1, and an audit of the corpus."""

from dataclasses import dataclass

from nmt.config.schema import RunConfig
from nmt.corpus.audit import audit
from nmt.corpus.cleaning import rates
from nmt.corpus.corpora import as_read
from nmt.corpus.leaks import leaks
from nmt.distributed.team import Team
from nmt.errors import UserError
from nmt.planning import describe
from nmt.planning.job import Job, fit
from nmt.planning.precision import with_precision
from nmt.planning.ways_to_tune import strongest_way
from nmt.runtime.backend import named_device
from nmt.runtime.process import Process
from nmt.tokens.characters import round_trip_findings


@dataclass(frozen=True, repr=False)
class CheckedPlan:
    """Printing it gives what `nmt-main check` prints."""

    config: RunConfig  # with every default filled in
    origins: dict[str, str]  # of each value that is not the schema's default, by its dotted key
    memory: dict[str, int]  # bytes by part
    findings: list[str]  # faults in the corpus
    _text: str

    def __repr__(self) -> str:
        return self._text


def check(
    job: Job, process: Process, workers: int = 1, variables: bool = False, card: str | None = None
) -> CheckedPlan:
    named = None if card is None else named_device(card)
    team = Team()
    team.size = workers
    plan = job.plan(job.folder.latest(for_training=True), team)
    texts = as_read(plan.texts)
    findings, sample = audit(texts, plan.eval_sets)
    findings += leaks(plan.texts, plan.given_eval_sets)
    findings += round_trip_findings(plan.codec, sample)
    noise = [rates(text, plan.config.data) for text in texts]
    findings += [text for text, is_harmful in noise if is_harmful]
    own = process.start(plan.config.data.cache_dir)
    device = (named or own).shared_by(workers)
    plan = with_precision(plan, device, team)
    advice = strongest_way(plan, device) if named else None
    try:
        sizing = fit(plan, device)
    except UserError as error:
        raise UserError(f"{error}\nOn this card, {advice}") if advice else error from None
    lines = [
        *describe.overview(plan, sizing, device),
        *([("Card", advice)] if advice else []),
        *describe.details(plan, sizing, variables),
        *(("Cleaning", text) for text, is_harmful in noise if not is_harmful),
        *([("Beware", finding) for finding in findings] or [("Corpus", "no fault found")]),
    ]
    origins = {setting.key: setting.origin for setting in plan.settings}
    return CheckedPlan(plan.config, origins, sizing.parts, findings, describe.table(iter(lines)))
