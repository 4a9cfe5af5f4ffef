"""PDVC as its description reads: one video at a time, with nothing hoisted, packed or pruned.

It borrows a model's parameters and none of its code, and leans on torch's own convolution,
`grid_sample`, multi-head attention and LSTM cell. The benchmark times it, so it imports no pytest.
"""

import math
from collections import Counter

import torch
from scipy.optimize import linear_sum_assignment
from torch.nn import functional

from dvcray.events import Event
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN


def sample(values, locations, level_lengths, padding):
    """(heads, width, queries, levels x points) samples of (cells, heads, width) values, at
    (queries, heads, levels, points) fractions of the duration.
    """
    samples = []
    for level, cells in enumerate(values.split(list(level_lengths))):
        x = 2 * locations[:, :, level].transpose(0, 1) - 1
        image = cells.permute(1, 2, 0)[:, :, None]
        grid = torch.stack([x, torch.zeros_like(x)], dim=-1)
        samples.append(functional.grid_sample(image, grid, "bilinear", padding, False))
    return torch.cat(samples, dim=-1)


def locate(references, offsets, level_lengths):
    """Fractions of the duration for (queries, heads, levels, points) offsets."""
    centres = references[:, 0, None, None, None]
    if references.shape[1] == 1:
        return centres + offsets / offsets.new_tensor(level_lengths)[:, None]
    return centres + offsets / offsets.shape[-1] * references[:, 1, None, None, None] * 0.5


def deformable_attention(module, config, queries, references, memory):
    shape = (len(queries), config.num_heads, config.num_levels, config.num_points)
    locations = locate(references, module.offsets(queries).view(shape), config.level_lengths)
    weights = module.weights(queries).view(*shape[:2], -1).softmax(-1)
    values = module.values(memory).view(len(memory), config.num_heads, -1)
    samples = sample(values, locations, config.level_lengths, "zeros")
    mixed = (samples * weights.transpose(0, 1)[:, None]).sum(-1)
    return module.output(mixed.flatten(0, 1).T)


def soft_attention(module, config, hidden, queries, references, memory):
    offsets = module.hidden_offsets(hidden) + module.query_offsets(queries)
    offsets = offsets.view(len(queries), 1, config.num_levels, config.num_points)
    locations = locate(references, offsets, config.level_lengths)
    values = module.values(memory)[:, None]
    samples = sample(values, locations, config.level_lengths, "border")[0].permute(1, 2, 0)
    scores = module.score(torch.tanh(module.keys(samples) + module.probe(hidden)[:, None]))
    return (scores.softmax(1) * samples).sum(1)


def sines(fractions, width):
    channels = torch.arange(width).to(fractions)
    angles = 2 * math.pi * fractions[:, None] / 10_000 ** (2 * (channels // 2) / width)
    return torch.where(channels % 2 == 0, angles.sin(), angles.cos())


def logit(fractions):
    return torch.log(fractions.clamp(min=1e-5) / (1 - fractions).clamp(min=1e-5))


def giou(first, second):
    """(m, n) for (m, 2) and (n, 2) centres and lengths."""
    start, end = first[:, :1] - first[:, 1:] / 2, first[:, :1] + first[:, 1:] / 2
    other_start, other_end = second[:, 0] - second[:, 1] / 2, second[:, 0] + second[:, 1] / 2
    overlap = (torch.min(end, other_end) - torch.max(start, other_start)).clamp(min=0)
    union = (end - start) + (other_end - other_start) - overlap
    hull = torch.max(end, other_end) - torch.min(start, other_start)
    return overlap / (union + 1e-5) - (hull - union) / (hull + 1e-5)


class PlainPDVC:
    def __init__(self, model):
        self.model, self.config = model, model.config
        self.like = model.caption_head.output.weight.detach()

    def drop(self, states, rate=None):
        rate = self.config.dropout if rate is None else rate
        return functional.dropout(states, rate, self.model.training)

    def add_and_norm(self, module, states, update):
        return module.norm(states + self.drop(update))

    def feedforward(self, module, states):
        update = module.contract(self.drop(module.expand(states).relu()))
        return self.add_and_norm(module.finish, states, update)

    def encode(self, video):
        config, encoder = self.config, self.model.encoder
        features = torch.from_numpy(video.resampled(config.num_frames)).to(self.like).T[None]
        seconds = self.like.new_zeros(256)
        seconds[: int(video.duration_seconds)] = 1
        levels, positions, centres = [], [], []
        for index, level in enumerate(encoder.pyramid.levels):
            kernel, stride = (3, 2) if index else (1, 1)
            weight = level.convolution.weight.view(config.width, kernel, -1).transpose(1, 2)
            source = levels[-1] if index > 1 else features
            rows = functional.conv1d(source, weight, level.convolution.bias, stride, kernel // 2)
            levels.append(level.norm(rows))
            length = rows.shape[-1]
            middles = torch.arange(length).to(self.like) + 0.5
            time = sines(middles / (length + 1e-6), config.width // 2)
            duration = encoder.positions.duration(seconds).expand(length, -1)
            positions.append(torch.cat([time, duration], 1) + encoder.positions.levels[index])
            centres.append(middles[:, None] / length)
        cells = torch.cat(levels, dim=2)[0].T
        for layer in encoder.layers:
            attended = deformable_attention(
                layer.attention, config, cells + torch.cat(positions), torch.cat(centres), cells
            )
            cells = self.add_and_norm(layer.after_attention, cells, attended)
            cells = self.feedforward(layer.feedforward, cells)
        return cells

    def self_attention(self, module, states, positions):
        attended, _ = functional.multi_head_attention_forward(
            query=states + positions,
            key=states + positions,
            value=states,
            embed_dim_to_check=self.config.width,
            num_heads=self.config.num_heads,
            in_proj_weight=torch.cat([module.queries_and_keys.weight, module.values.weight]),
            in_proj_bias=torch.cat([module.queries_and_keys.bias, module.values.bias]),
            bias_k=None,
            bias_v=None,
            add_zero_attn=False,
            dropout_p=self.config.dropout,
            out_proj_weight=module.output.weight,
            out_proj_bias=module.output.bias,
            training=self.model.training,
        )
        return attended

    def decode(self, memory, segments=None):
        """For each layer: its states, the references that entered it, and its detections."""
        config, decoder = self.config, self.model.decoder
        if config.given_segments:
            both = torch.cat([sines(column, config.width // 2) for column in segments.T], dim=1)
            positions, states = decoder.queries.norm(decoder.queries.projection(both)).chunk(2, 1)
            references = segments
        else:
            positions, states = decoder.queries.positions, decoder.queries.states
            references = decoder.queries.centre(positions).sigmoid()
        for index, layer in enumerate(decoder.layers):
            attended = self.self_attention(layer.self_attention, states, positions)
            states = self.add_and_norm(layer.after_self_attention, states, attended)
            attended = deformable_attention(
                layer.cross_attention, config, states + positions, references, memory
            )
            states = self.add_and_norm(layer.after_cross_attention, states, attended)
            states = self.feedforward(layer.feedforward, states)
            if config.given_segments:
                yield states, references, None
                continue
            heads = decoder.heads[index]
            centre, length = heads.span_changes(heads.span_features(states)).T
            if index:
                length = length + logit(references[:, 1])
            spans = torch.stack([centre + logit(references[:, 0]), length], dim=1).sigmoid()
            counts = heads.counter(states.max(0).values)
            yield states, references, (heads.classifier(states)[:, 0], spans, counts)
            references = spans.detach()

    def language_model(self, queries, references, memory):
        """A function from each query's latest word to its next word's log-probabilities."""
        head = self.model.caption_head
        width = self.config.caption.width
        # Torch orders the gates input, forget, candidate, output.
        gates = [head.word_gates, head.query_gates, head.recurrent_gates]
        weight = torch.cat([part.weight for part in gates], dim=1).view(4, width, -1)[[0, 1, 3, 2]]
        word, query, recurrent, context = weight.flatten(0, 1).tensor_split(
            [width, width + self.config.width, 2 * width + self.config.width], dim=1
        )
        from_input, from_hidden = torch.cat([word, context, query], dim=1), recurrent.contiguous()
        state = (self.like.new_zeros(len(queries), width),) * 2

        def step(words):
            nonlocal state
            inputs = [head.embedding(words), queries]
            if head.attention is not None:
                looking = (state[0], queries, references, memory)
                inputs.insert(1, soft_attention(head.attention, self.config, *looking))
            state = torch.lstm_cell(torch.cat(inputs, dim=1), state, from_input, from_hidden)
            return head.output(self.drop(state[0], self.config.caption.dropout)).log_softmax(1)

        return step

    def caption_loss(self, queries, references, memory, events):
        limit = self.config.caption.max_training_words
        sentences = [self.model.vocabulary.encode(event.sentence)[:limit] for event in events]
        lengths = self.like.new_tensor([len(ids) + 1 for ids in sentences])
        step = self.language_model(queries, references, memory)
        words = torch.full((len(events),), BOUNDARY, device=memory.device)
        total = 0
        for index in range(int(lengths.max())):
            choices = step(words)
            words = words.new_tensor([(*ids[index:], BOUNDARY)[0] for ids in sentences])
            total -= (choices.gather(1, words[:, None])[:, 0] * (index < lengths) / lengths).sum()
        return total

    def counter_loss(self, logits, num_events):
        count = min(num_events, self.config.max_count)
        total = 0
        for index, prior in enumerate(self.model.criterion.count_prior):
            if index == count:
                total -= (1 - prior) * functional.logsigmoid(logits[index])
            else:
                distance = 1 - math.exp(-((index - count) ** 2) / 8)
                total -= (1 - prior) * distance * functional.logsigmoid(-logits[index])
        return total / len(logits)

    def true_spans(self, example):
        spans = [
            ((event.start_seconds + event.end_seconds) / 2, event.end_seconds - event.start_seconds)
            for event in example.events
        ]
        return self.like.new_tensor(spans).view(-1, 2) / example.video.duration_seconds

    def losses(self, example):
        """Each loss of one video, summed over layers and targets."""
        losses = Counter()
        truth = self.true_spans(example)
        if self.config.given_segments and not example.events:
            return losses
        memory = self.encode(example.video)
        for states, references, detections in self.decode(memory, truth):
            queries = slots = list(range(len(truth)))
            if detections:
                logits, spans, counts = detections
                p = logits.sigmoid()
                as_event = 0.25 * (1 - p) ** 2 * -torch.log(p + 1e-8)
                as_nothing = 0.75 * p**2 * -torch.log(1 - p + 1e-8)
                costs = 2 * (as_event - as_nothing)[:, None] - 4 * giou(spans, truth)
                queries, slots = map(list, linear_sum_assignment(costs.detach().cpu()))
                losses["focal"] += as_nothing.sum() + (as_event - as_nothing)[queries].sum()
                losses["giou"] += (1 - giou(spans[queries], truth[slots]).diag()).sum()
                losses["counter"] += self.counter_loss(counts, len(truth))
            if slots:
                events = [example.events[slot] for slot in slots]
                losses["caption"] += self.caption_loss(
                    states[queries], references[queries], memory, events
                )
        return losses

    def write(self, queries, references, memory):
        """Every query's sentence, the sum of its words' log-probabilities, and their number."""
        step = self.language_model(queries, references, memory)
        words = torch.full((len(queries),), BOUNDARY, device=memory.device)
        running = torch.ones_like(words, dtype=torch.bool)
        written, total, lengths = [], 0, 0
        for index in range(self.config.caption.max_words):
            choices = step(words)
            choices[:, [UNKNOWN] if index else [UNKNOWN, BOUNDARY]] = -math.inf
            best, words = choices.max(1)
            running = running & (words != BOUNDARY)
            written.append(words)
            total, lengths = total + best * running, lengths + running
        sentences = [self.model.vocabulary.decode(ids) for ids in torch.stack(written, 1).tolist()]
        return sentences, total, lengths

    @torch.no_grad()
    def caption(self, video):
        memory = self.encode(video)
        *_, (states, references, (logits, spans, counts)) = self.decode(memory)
        sentences, total, lengths = self.write(states, references, memory)
        fluency = total / (lengths**2 + 1e-5)
        scores = logits.sigmoid() + self.config.caption.ranking_weight * fluency
        events = []
        for query in scores.argsort(descending=True)[: max(1, counts.argmax())]:
            centre, length = spans[query].tolist()
            start = max(centre - length / 2, 0) * video.duration_seconds
            end = min(centre + length / 2, 1) * video.duration_seconds
            events.append(Event(start, end, sentences[query], logits[query].sigmoid().item()))
        return sorted(events, key=lambda event: (event.start_seconds, event.end_seconds))

    @torch.no_grad()
    def describe(self, example):
        """A given-segments model's sentences."""
        memory = self.encode(example.video)
        *_, (states, references, _) = self.decode(memory, self.true_spans(example))
        return self.write(states, references, memory)[0]
