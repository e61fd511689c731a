"""One verdict from several."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from failtrace.core.run import Run
from failtrace.core.verdict import Category, Certainty, Evidence, Status, Suspect, Usage, Verdict
from failtrace_attributor.evidence.analysis import SUSPECTS_SHOWN
from failtrace_attributor.evidence.finding import excerpt, short
from failtrace_attributor.evidence.graph import Graph
from failtrace_attributor.learning.ranker import Candidates, Features, likeliest
from failtrace_attributor.learning.selection import CalibratedRanker

METHOD = "ensemble"
Votes = Mapping[str, Verdict]
"""By the voter's name."""

_FIRST_CHOICE = 0.5
"""The part of a vote that goes to the voter's first choice whole, so that a sure voter is still one voter."""
_UNNAMED = 0.05
_NEAR = 2


class Poll:
    def __init__(self, run: Run, votes: Votes) -> None:
        self._run, self._graph = run, Graph(run)
        self._votes = votes
        self._named = {
            voter: run.positions[verdict.when]
            for voter, verdict in votes.items()
            if verdict.when is not None and verdict.when in run.positions
        }
        self._beliefs = {voter: self._belief(verdict) for voter, verdict in votes.items()}

    def _belief(self, verdict: Verdict) -> dict[int, float]:
        positions = self._run.positions
        scores = {positions[s.when]: s.score for s in verdict.suspects if s.when in positions}
        if verdict.when in positions and verdict.when is not None:
            scores[positions[verdict.when]] = verdict.confidence
        return scores

    def shares(self) -> list[float]:
        """Each step's share of the vote, when all voters count alike."""
        shares = [0.0] * len(self._run.steps)
        for voter, belief in self._beliefs.items():
            for position, chance in belief.items():
                shares[position] += (1 - _FIRST_CHOICE) * chance / len(self._votes)
            if voter in self._named:
                shares[self._named[voter]] += _FIRST_CHOICE / len(self._votes)
        return shares

    def candidates(self) -> Candidates:
        """For a fitted vote, which learns whom to trust, and who tends to name a neighbour of the cause."""
        floor = _UNNAMED / max(len(self._run.steps), 1)
        rows: list[Features] = [{f"role:{node.role}": 1.0} for node in self._graph.nodes]
        for voter, belief in self._beliefs.items():
            for position, chance in belief.items():
                rows[position][f"{voter}:chance"] = math.log1p(chance / floor) / 2
        for voter, named in self._named.items():
            rows[self._graph.nodes[named].author.position][f"{voter}:its step, or that step's caller"] = 1.0
            for position, step in enumerate(self._run.steps):
                offset = position - named
                if abs(offset) <= _NEAR:
                    rows[position][f"{voter}:{offset:+} from its step"] = 1.0
                if offset > 0:
                    rows[position][f"{voter}:later than its step"] = 1.0
                if step.agent == self._votes[voter].who:
                    rows[position][f"{voter}:its agent"] = 1.0
        return Candidates(rows, [math.log(share + _UNNAMED) for share in self.shares()])

    def verdict(self, ranker: CalibratedRanker | None, warnings: Sequence[str] = ()) -> Verdict:
        if not self._named:
            shares = self.shares()
            why = f"No voter blames a step: {', '.join(self._votes)}."
            verdict = Verdict.inconclusive(self._run, self._suspects(shares, None), method=METHOD, why=why)
        elif ranker:
            probabilities = ranker.probabilities(self.candidates())
            verdict = self._blame(likeliest(probabilities), probabilities)
        else:
            verdict = self._blame_by_count()
        verdicts = self._votes.values()
        return replace(
            verdict,
            model=next((vote.model for vote in verdicts if vote.model), None),
            warnings=tuple(
                dict.fromkeys([*warnings, *(text for vote in verdicts for text in vote.warnings)])
            ),
            usage=sum((vote.usage for vote in verdicts), Usage()),
            exchanges=tuple(exchange for vote in verdicts for exchange in vote.exchanges),
        )

    def _blame_by_count(self) -> Verdict:
        """Voters err alike, so their agreement adds nothing to their mean confidence."""
        shares = self.shares()
        winner = max(sorted(self._named.values()), key=shares.__getitem__)
        means = [0.0] * len(shares)
        for belief in self._beliefs.values():
            for position, chance in belief.items():
                means[position] += chance / len(self._votes)
        return self._blame(winner, [min(mean, means[winner]) for mean in means])

    def _blame(self, winner: int, probabilities: Sequence[float]) -> Verdict:
        backers = [self._votes[voter] for voter, named in self._named.items() if named == winner]
        best = max(backers, key=lambda vote: vote.confidence, default=None)
        reason = best.why if best else "The fitted vote prefers this step to those that the voters name."
        return Verdict.blaming(
            self._run,
            self._suspects(probabilities, winner),
            method=METHOD,
            why=f"{reason or ''} {self._tally(winner)}".strip(),
            category=(best and best.category) or Category.OTHER,
            certainty=Certainty.FIRM if any(v.certainty is Certainty.FIRM for v in backers) else None,
            fix=next((vote.fix for vote in backers if vote.fix), None),
        )

    def _tally(self, winner: int) -> str:
        camps: dict[int, list[str]] = defaultdict(list)
        for voter, named in self._named.items():
            camps[named].append(voter)
        parts = [
            f"step {self._run.steps[at].index} ({short(self._run.steps[at].agent)}) by {', '.join(camps[at])}"
            for at in sorted(camps, key=lambda at: (at != winner, -len(camps[at]), at))
        ]
        if silent := [voter for voter in self._votes if voter not in self._named]:
            parts.append(f"none by {', '.join(silent)}")
        return f"{'The voters disagree' if len(camps) > 1 else 'Votes'}: {'; '.join(parts)}."

    def _suspects(self, probabilities: Sequence[float], winner: int | None) -> list[Suspect]:
        """Every step that a voter blames is among them, with a `vote:NAME` item in its evidence."""
        evidence: dict[int, list[Evidence]] = defaultdict(list)
        further_causes = set()
        for voter, named in self._named.items():
            node = self._graph.nodes[named]
            evidence[node.step.index].append(Evidence(f"vote:{voter}", node.step.index, excerpt(node)))
        for voter, vote in self._votes.items():
            for suspect in vote.suspects:
                evidence[suspect.when] += suspect.evidence
                if suspect.cause and vote.status is Status.BLAMED and self._named.get(voter) == winner:
                    further_causes.add(suspect.when)
        order = sorted(range(len(probabilities)), key=lambda at: (at != winner, -probabilities[at]))
        suspects = []
        for rank, at in enumerate(order):
            step = self._run.steps[at]
            cause = at == winner or step.index in further_causes
            if cause or at in self._named.values() or (rank < SUSPECTS_SHOWN and probabilities[at]):
                # A rule's quote says more than a vote's, so it leads.
                items = sorted(dict.fromkeys(evidence[step.index]), key=lambda e: e.rule.startswith("vote:"))
                suspects.append(Suspect.at(step, probabilities[at], cause=cause, evidence=items))
        return suspects
