import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
import transformers

from dvcray.errors import InputError
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.pipeline.streams import Producers
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.video.backbone import Backbone
from tests import local
from tests.video.backbones import save_tiny_backbone

CPU = Hardware.choose("cpu", "float32")
PLAIN_FORMS = {
    "siglip": lambda model, pixels: model.get_image_features(pixels).pooler_output,
    "clip": lambda model, pixels: model.get_image_features(pixels).pooler_output,
    "dinov2": lambda model, pixels: model(pixels).pooler_output,
    "resnet": lambda model, pixels: model.resnet(pixels).pooler_output.flatten(1),
    "vit": lambda model, pixels: model.vit(pixels).last_hidden_state[:, 0],
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A wide video of smooth colours that differ from place to place, and its pictures."""
    path = tmp_path_factory.mktemp("clip") / "waves.mp4"
    y, x = np.mgrid[:120, :240] / 40
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 1, {"crf": "5"}, width=240, height=120)
        for second in range(3):
            waves = np.stack([np.sin(x + second), np.cos(2 * y), np.sin(x + y) / 2], axis=-1)
            frame = av.VideoFrame.from_ndarray((128 + 100 * waves).astype(np.uint8), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with av.open(str(path)) as container:
        return Location.of(path), [frame.to_image() for frame in container.decode()]


def relative_error(found, expected):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def features_of(file, *arguments, **options):
    return local.features_of(file, *arguments, **options).streams["features"].features


@pytest.mark.parametrize("family", PLAIN_FORMS)
def test_features_equal_those_of_the_models_own_processor(tmp_path, clip, decoder, family):
    model, processor = save_tiny_backbone(tmp_path, family)
    file, pictures = clip
    with torch.no_grad():
        inputs = processor(images=pictures, return_tensors="pt")["pixel_values"]
        expected = PLAIN_FORMS[family](model, inputs)
    backbone = Backbone(str(tmp_path), CPU)
    [frames] = decoder.frames(file, 1, backbone.framing, batch_size=8)
    assert relative_error(backbone.embed(frames.pixels), expected) < 0.03

    smaller = Backbone(str(tmp_path), CPU, image_size=16)
    assert smaller.embed(frames.pixels[:, ::2, ::2]).shape == expected.shape
    assert smaller.stream_spec(1).image_size == 16


CLIP_FORMS = {
    "videomae": lambda model, pixels: model(pixels).last_hidden_state.mean(1),
    "xclip": lambda model, pixels: model.get_video_features(pixels).pooler_output,
    "vjepa2": lambda model, pixels: model(pixels).last_hidden_state.mean(1),
}


@pytest.mark.parametrize("family", CLIP_FORMS)
def test_a_video_model_reads_the_frames_of_each_step_in_order(tmp_path, clip, decoder, family):
    model, processor = save_tiny_backbone(tmp_path, family)
    file, (first, second, third) = clip
    clips = [[first, first, second, second], [third] * 4, [second, second, first, first]]
    with torch.no_grad():
        expected = CLIP_FORMS[family](model, processor(clips, return_tensors="pt")["pixel_values"])
    backbone = Backbone(str(tmp_path), CPU)
    [frames] = decoder.frames(file, 0.5, backbone.framing, batch_size=8)
    [found] = backbone.embed(frames.pixels)
    assert relative_error(found, expected[0]) < min(0.03, relative_error(found, expected[2]))
    assert "clips of 4 frames" in backbone.stream_spec(0.5).preprocessing
    [frames] = decoder.frames(file, 1, backbone.framing, batch_size=8)
    assert relative_error(backbone.embed(frames.pixels)[2], expected[1]) < 0.03


def test_a_pretrained_model_serves_features_that_were_imported_under_its_name(clip):
    name, (file, pictures) = "facebook/dinov2-small", clip
    spec = FeatureSpec((StreamSpec("features", 384, 1.0, name),))
    found = features_of(file, spec, Hardware.choose("cpu")).astype(np.float32)
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(pictures, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(name)(**inputs).pooler_output
    assert torch.cosine_similarity(torch.from_numpy(found), expected).min() > 0.97


@pytest.mark.parametrize("family", ["clip", "vit", "xclip", "vjepa2"])
def test_a_bundled_backbone_stands_in_for_the_original(tmp_path, clip, family):
    save_tiny_backbone(tmp_path / "original", family)
    size = None if family in CLIP_FORMS else 24
    spec = FeatureSpec((Backbone(str(tmp_path / "original"), CPU, image_size=size).stream_spec(2),))
    before = features_of(clip[0], spec)
    Producers().of(spec.streams[0]).stages[1].load(CPU).save(tmp_path / "bundle")
    shutil.rmtree(tmp_path / "original")
    after = features_of(clip[0], spec, bundled=tmp_path / "bundle")
    assert len(after) == 6
    np.testing.assert_array_equal(after, before)
    with pytest.raises(InputError, match="original: no such folder"):
        Producers().stages(spec)


def test_a_backbone_that_does_not_fit_the_spec_is_refused(tmp_path):
    save_tiny_backbone(tmp_path)
    stream = Backbone(str(tmp_path), CPU, image_size=32).stream_spec(1)
    assert stream.image_size is None
    with pytest.raises(InputError, match="width is 16, not 99"):
        Producers().stages(FeatureSpec((replace(stream, width=99),)))
    with pytest.raises(InputError, match="no backbone is named"):
        Producers().stages(FeatureSpec((replace(stream, backbone=None),)))
    save_tiny_backbone(tmp_path, seed=1)
    with pytest.raises(InputError, match="its revision is sha256"):
        Producers().stages(FeatureSpec((stream,)))


def test_unusable_backbones_are_explained(tmp_path):
    model, _ = save_tiny_backbone(tmp_path, "dinov2")
    weights = tmp_path / "model.safetensors"
    model.save_pretrained(tmp_path, state_dict=dict(list(model.state_dict().items())[1:]))
    with pytest.raises(InputError, match="lacks weights"):
        Backbone(str(tmp_path), CPU)
    weights.write_text("damaged")
    with pytest.raises(InputError, match="cannot be used as an image backbone"):
        Backbone(str(tmp_path), CPU)
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickled weights are never loaded"):
        Backbone(str(tmp_path), CPU)
    text = transformers.BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=8)
    transformers.BertModel(text).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="takes no images"):
        Backbone(str(tmp_path), CPU)


@pytest.mark.gpu
def test_a_gpu_computes_what_the_cpu_does(tmp_path):
    save_tiny_backbone(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    on_gpu = Backbone(str(tmp_path), Hardware.choose("cuda", "float32")).embed(pixels)
    assert relative_error(on_gpu, Backbone(str(tmp_path), CPU).embed(pixels)) < 0.01


def test_float16_is_for_the_backbone_alone_and_keeps_its_features(tmp_path):
    save_tiny_backbone(tmp_path)
    half, full = (Hardware.choose("cpu", name) for name in ("float16", "float32"))
    assert (str(half), str(half.for_pretrained)) == ("cpu, float32", "cpu, float16")
    pixels = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    ours, exact = (Backbone(str(tmp_path), each).embed(pixels) for each in (half, full))
    assert (ours != exact).any()
    np.testing.assert_allclose(ours, exact, atol=0.02)
