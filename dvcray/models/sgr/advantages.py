"""The advantages of refined sentences (equations 11 to 13)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dvcray.events import Floats
from dvcray.models.sgr.config import Advantage
from dvcray.models.spec import Reward, SetReward


@dataclass(frozen=True)
class Goal:
    """The references that reward one video's sentences."""

    sentences: Sequence[str]
    """One for each sketched sentence."""
    paragraph: str
    """All of the video's true sentences."""


@dataclass(frozen=True)
class Rewards:
    sentences: Floats
    """(versions, sentences)"""
    paragraphs: Floats
    """(versions, sentences): that of the paragraph which each is in."""

    @classmethod
    def of(
        cls,
        versions: Sequence[Sequence[str]],
        goals: Sequence[Goal],
        reward: Reward,
        has_paragraphs: bool = True,
    ) -> Self:
        """Rewards each version of all the videos' sentences. Pairs that recur are scored once."""
        counts = [len(goal.sentences) for goal in goals]
        references = [sentence for goal in goals for sentence in goal.sentences]
        pairs = [pair for sentences in versions for pair in zip(sentences, references, strict=True)]
        for sentences in versions if has_paragraphs else ():
            for goal, count, end in zip(goals, counts, np.cumsum(counts), strict=True):
                pairs += [(" ".join(sentences[end - count : end]), goal.paragraph)] * count
        distinct = list(dict.fromkeys(pairs))
        scores = reward([text for text, _ in distinct], [truth for _, truth in distinct])
        by_pair = dict(zip(distinct, scores, strict=True))
        table = np.zeros((2, len(versions), len(references)))
        table.flat[: len(pairs)] = [by_pair[pair] for pair in pairs]
        return cls(*table)


def cider_rewards(
    versions: Sequence[Sequence[str]], goals: Sequence[Goal], cider: SetReward
) -> Floats:
    """(versions, sentences). Each version of a video is a set, so no other video affects it."""
    references = [sentence for goal in goals for sentence in goal.sentences]
    videos = np.arange(len(goals)).repeat([len(goal.sentences) for goal in goals])
    sets = (np.arange(len(versions))[:, None] * len(goals) + videos).ravel()
    texts = [sentence for sentences in versions for sentence in sentences]
    scores = cider(texts, references * len(versions), sets) if texts else np.zeros(0)
    return scores.reshape(len(versions), len(references))


def advantages(kind: Advantage, rewards: Rewards) -> Floats:
    """(samples, sentences), from the sampled versions, then the greedy one and the sketch."""
    sampled, greedy = rewards.sentences[:-2], rewards.sentences[-2]
    if kind == "leave_one_out":
        return np.asarray(sampled - (sampled.sum(0) - sampled) / (len(sampled) - 1))
    if kind == "self_critical":
        return np.asarray(sampled - greedy)
    sentence, paragraph = (
        2 * each[:-2] - each[-2] - each[-1] for each in (rewards.sentences, rewards.paragraphs)
    )
    by_kind = {"sentence": sentence, "paragraph": paragraph, "both": sentence + paragraph}
    return np.asarray(by_kind[kind])
