"""The PyTorch baseline does our work: the same loss, gradient and steps."""

from dataclasses import replace

import jaxtyping
import numpy as np
import pytest

from camojax import load_recogniser
from camojax.benchmark.embedding import onnxruntime_jobs
from camojax.benchmark.timing import Job
from camojax.devices import Devices
from camojax.patterns.bands import Bands
from camojax.patterns.space import take
from camojax.recognisers.loading import made_up_recogniser
from camojax.recognisers.specs import parse_specs
from camojax.runtime.gradients import Gradients
from tests.tiny_search import faces, make_task, run, target, tiny_recogniser

torch = pytest.importorskip("torch")

from camojax.benchmark.baseline import tuning  # noqa: E402
from camojax.benchmark.baseline.forms import Form, NoTwin  # noqa: E402
from camojax.benchmark.baseline.networks import make_twin  # noqa: E402
from camojax.benchmark.baseline.search import MOVED, Baseline, run_restart  # noqa: E402


def compare_loss_and_gradient(recogniser):
    aim = target(recogniser)
    task = make_task((2, 1, 1, 0.1), targets=[replace(aim, anchors=aim.anchors[::-1].copy())])
    patterns = task.starts[0]
    scores, gradient = Gradients(task, task.populations[0], Devices.every(2))(patterns, 0, 1, [0])
    for form in (Form(), Form(channels_last=True, frozen_prelu=True)):
        baseline = Baseline(task, form)
        parameters = baseline.parameters(patterns)
        np.testing.assert_allclose(baseline.backward(parameters, 0, 1)[:, 0], scores.loss, atol=1e-4)
        for name in MOVED:
            wanted = getattr(gradient, name)
            assert np.abs(wanted).min(axis=0).max() > 0
            np.testing.assert_allclose(parameters[name].grad, wanted, atol=0.02 * np.abs(wanted).max())


def test_on_the_built_in_model():
    compare_loss_and_gradient(load_recogniser("scout"))


@pytest.mark.parametrize("name", ["opencv-sface", "dlib.onnx"])
@pytest.mark.slow
def test_on_trained_recognisers(name, data, assets):
    compare_loss_and_gradient(load_recogniser(data / "models" / name if "." in name else name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["edgeface_xs.onnx", "mobilefacenet.onnx", "ir50", "transface"])
def test_on_the_other_benchmarked_recognisers(name, data):
    compare_loss_and_gradient(
        load_recogniser(data / "models" / name) if "." in name else made_up_recogniser(name)
    )


@pytest.mark.parametrize("name", ["edgeface_xs.onnx", "ir18"])
def test_twins_give_our_embeddings(name, data):
    recogniser = load_recogniser(data / "models" / name) if "." in name else made_up_recogniser(name)
    crops = np.random.default_rng(0).uniform(0, 255, (3, 112, 112, 3)).astype(np.float32)
    vectors = torch.nn.functional.normalize(make_twin(recogniser, Form())(torch.tensor(crops)))
    np.testing.assert_allclose(vectors, recogniser.embed(crops), atol=1e-4)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("shape", "slopes"), [((2, 5, 3, 4), 5), ((2, 5, 3, 4), 1), ((3, 5), 5)])
def test_the_frozen_prelu_has_the_value_and_gradient_of_pytorchs_own(shape, slopes, compiled, monkeypatch):
    monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)  # PyTorch cannot trace its checks
    rng = np.random.default_rng(0)
    x = torch.tensor(rng.normal(size=shape).round(1), dtype=torch.float32, requires_grad=True)
    slope, cotangent = (torch.tensor(rng.normal(size=size), dtype=torch.float32) for size in (slopes, shape))
    prelu = Form(frozen_prelu=True).prelu
    if compiled:
        prelu = torch.compile(prelu, fullgraph=True, dynamic=False, backend="aot_eager")
    ours, theirs = prelu(x, slope), torch.nn.functional.prelu(x, slope)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, cotangent) for y in (ours, theirs)))


def test_the_tuner_stops_past_the_fastest_batch_and_compiles_the_faster_prelu(monkeypatch):
    def scripted(task, form, faces):
        rate = {2: 50, 4: 100, 8: 90, 16: 70}[faces] + (not form.frozen_prelu)
        return [tuning.Trial(rate, form, Job(None, faces))]

    monkeypatch.setattr(tuning, "_try", scripted)
    trials = tuning._try_forms(None, Form(frozen_prelu=True))
    assert [trial.job.evaluations for trial in trials] == [2, 4, 8, 16, 4, 4]
    assert trials[-1].form == Form(compiled=True)


def test_onnxruntime_gives_our_embeddings_with_weights_dequantised_once_or_at_every_call(assets):
    pytest.importorskip("onnxruntime")
    (choice,), recogniser = parse_specs("opencv-sface"), load_recogniser("opencv-sface")
    crops = faces().crops[:2]
    jobs = [job for job in onnxruntime_jobs(recogniser.network, choice.fetch(), crops) if job.evaluations]
    assert len(jobs) >= 2
    for job in jobs:
        vectors = torch.nn.functional.normalize(torch.tensor(np.concatenate(job.run())))
        np.testing.assert_allclose(vectors, recogniser.embed(crops), atol=1e-4)


def test_it_takes_the_steps_of_the_paper_preset():
    task = make_task((1, 30, 12, 0.01), space=Bands(free_phase=False, uniform_init=True), patience=6)
    progress, (*_, last) = run(task), run_restart(task)
    assert 6 < progress.search.step[0] == last.evaluations / 12 < 30
    for theirs, ours in zip(
        Bands().finalise(last.pattern.params), Bands().finalise(take(progress.found, 0)), strict=True
    ):
        np.testing.assert_allclose(theirs, ours, rtol=0.01)


def test_a_network_without_a_twin_is_named_as_such():
    with pytest.raises(NoTwin, match="no PyTorch module"):
        make_twin(replace(tiny_recogniser(), network=lambda weights, faces: faces), Form())
