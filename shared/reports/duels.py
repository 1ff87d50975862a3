"""The report of a duel."""

from scrimmage.shared.contracts.results.reports import Report, Sentence, Table
from scrimmage.shared.reports import common, suites
from scrimmage.shared.reports.common import Fields, Parts
from scrimmage.shared.reports.figures import counted, estimate, figure


def duel_report(duel: Fields) -> Report:
    names = " against ".join(player["policy"] for player in duel["players"])
    facts = [names] if names else []
    return common.report(duel, [*facts, counted(duel.get("games", 0), "game")], _findings(duel))


def _findings(duel: Fields) -> Parts:
    players = duel["players"]
    if duel.get("side"):
        others = " and ".join(opponent["policy"] for opponent in duel["opponents"])
        yield Sentence(f"Both play {duel['side']}, against {others}.")
    if duel.get("games"):
        yield Sentence(_lead(duel))
        if duel.get("deterministic") and duel["games"] == 2:
            yield Sentence("Nothing here uses chance, so these two games settle it.")
        else:
            yield Sentence(evidence(duel))
    yield from suites.task_leads(duel)
    yield from common.stated_limits([duel, *players])
    metrics = common.metric_columns(players)
    if metrics:
        yield Table("players", "Metrics", [common.policy_column(players), *metrics])
    yield from common.counts(players)
    if duel.get("verdict"):
        text = f"Verdict: {duel['verdict']}. {duel.get('conclusion', '')}".rstrip()
        yield Sentence(text, "verdict", names_options=True)


def lead_field(duel: Fields) -> str:
    """The field that holds the new policy's lead."""
    return next(name for name in ("elo", "lead", "return_difference") if name in duel)


def _lead(duel: Fields) -> str:
    name = lead_field(duel)
    interval = duel[f"{name}_ci95"]
    lead = estimate(duel[name], interval, in_elo=name == "elo")
    assert lead
    if name == "elo":
        record = f"Won {duel['wins']:,}, drew {duel['draws']:,}, lost {duel['losses']:,}"
        text = f"{record}: {int(lead.text):+} Elo"
    elif name == "lead":
        text = f"In {duel['by']}, a lead of {lead.text}"
    else:
        new, old = (figure(mean, interval) for mean in duel["mean_returns"])
        text = f"Mean return {new} against {old}: a lead of {lead.text}"
    return f"{text} (95% interval: {lead.interval})"


def evidence(duel: Fields) -> str:
    lower, upper = duel["llr_bounds"]
    return (
        f"Log-likelihood ratio {duel['llr']:.2f} (rejects at {lower:.2f}, accepts at {upper:.2f})"
    )
