import generated
import numpy as np
import pytest
import torch
import transformers

from protoserve.errors import InputWarning, UsageError
from protoserve_training.data.teacher import Teacher


def classifier(folder, architecture="bert", names=("no", "yes"), **settings):
    """With random weights, and a tokenizer that does not state the model's length."""
    generated.tiny_encoder(folder, architecture)
    transformers.AutoTokenizer.from_pretrained(folder, model_max_length=10**9).save_pretrained(
        folder
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, id2label=dict(enumerate(names)), initializer_range=1.0, **settings
    )
    model.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_a_long_text_is_read_to_its_end_in_windows_that_fit(tmp_path, architecture):
    teacher = Teacher(classifier(tmp_path, architecture))
    with pytest.warns(InputWarning, match="2 text.* read in parts"):
        chances = teacher.probabilities(["we " * 600 + end * 99 for end in ("great ", "rude ")])
    assert chances[0].min() != pytest.approx(chances[1].min(), rel=1e-4)  # the larger may be near 1


def test_a_head_with_no_token_for_padding_labels_each_text_as_it_would_alone(tmp_path):
    teacher = Teacher(classifier(tmp_path, "gpt2", pad_token_id=None))
    texts = ["rude", "the food was great today"]
    alone = np.vstack([teacher.probabilities([text]) for text in texts])
    assert teacher.probabilities(texts) == pytest.approx(alone)


def test_outputs_of_one_name_are_one_class(tmp_path):
    apart = Teacher(classifier(tmp_path / "a", names="xyz")).probabilities(["rude"])[0]
    teacher = Teacher(classifier(tmp_path / "b", names="xyx"))
    assert teacher.labels == ["x", "y"]
    assert teacher.probabilities(["rude"])[0] == pytest.approx([apart[0] + apart[2], apart[1]])


def test_a_regression_head_is_refused(tmp_path):
    with pytest.raises(UsageError, match="gives scores"):
        Teacher(classifier(tmp_path, problem_type="regression"))
