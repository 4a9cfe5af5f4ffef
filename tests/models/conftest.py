import pytest

from dvcray.models.pdvc.proposals import Proposer


@pytest.fixture
def same_proposals(monkeypatch):
    """Every pass takes the first one's spans. Among near ties, rounding would pick others."""
    pick, first = Proposer._soft_nms, []

    def pick_once(proposer, logits):
        first.append(pick(proposer, logits))
        return tuple(part.to(logits.device) for part in first[0])

    monkeypatch.setattr(Proposer, "_soft_nms", pick_once)
