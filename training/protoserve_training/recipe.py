"""Recipes: everything that decides a training run, but for the data."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from protoserve.errors import UsageError, first_line
from protoserve.kinds import KindName, spec_of
from protoserve.kinds.phrases import PhrasesSpec
from protoserve.kinds.series import SeriesSpec
from protoserve.kinds.stretches import StretchesSpec
from protoserve.kinds.text import TextSpec
from protoserve.kinds.words import WordsSpec
from protoserve.tables.files import Columns

_BUILT_IN = Path(__file__).parent / "recipes"
PublicSet = Literal[
    "svdb",
    "vfdb",
    "cudb",
    "afdb",
    "afpdb",
    "nsrdb",
    "nstdb",
    "ludb",
    "chapman",
    "ptbxl",
    "cinc2015",
    "cinc2017",
]
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Data(Section):
    kind: KindName
    columns: Columns = Columns()
    max_length: PositiveInt | None = None  # tokens, phrases, symbols or samples
    element_length: PositiveInt | None = None  # series; None: about 24 elements
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    records: list[str] = []  # ECG: those to use; empty means all that are annotated
    validation_records: list[str] = []
    # ECG: the further public sets to use, where the data is a folder of sets. One of every
    # `folds` of their records is held out: the last, unless `fold` names another.
    sets: list[PublicSet] = []
    folds: Annotated[int, Field(ge=2)] = 8
    fold: NonNegativeInt | None = None
    scenes: NonNegativeInt = 0  # ECG: spoiled and made-up stretches of signal to add
    synthetic_records: NonNegativeInt = 0  # ECG: re-timed copies of each training record
    false_beats: NonNegativeInt = 0  # ECG: copies of each false detection, to be learned as Q
    fs: PositiveFloat | None = None  # the rate of series, and of recordings that state none
    window_s: Annotated[float, Field(gt=0, le=86_400)] | None = None  # series, from recordings
    window_fs: PositiveFloat | None = None  # windows: their rate; None for the first recording's
    leads: list[str] = []  # windows: the channels; empty for an ECG if there is one, or else all
    background: str = "N"  # windows: the label of what lies in no interval
    # Windows: whether each has its median taken off, and is divided by its spread.
    # Left out, they are true for an ECG.
    centred: bool = False
    scaled: bool = False
    keep_contact_details: bool = False  # texts: leave addresses and long numbers unmasked
    language: str = "en"  # whose ordinary words a bundle may show
    ignore: list[str] = []  # texts: phrases that are cut from every input
    teacher: str | None = None  # texts: a Hugging Face classifier that labels them
    credit: str = ""
    limits: str = ""


class Perturbations(NamedTuple):
    """What training does to the inputs."""

    element_dropout: float = 0.0
    feature_noise: float = 0.0
    completeness: float = 0.0


class ModelSettings(Section):
    """Each family's settings say what data they take."""

    only_kind: ClassVar[str | None] = None
    takes_tags: ClassVar[bool] = False

    def check(self, kind: str, twin: bool) -> None:
        if self.only_kind not in (None, kind):
            name = self.only_kind
            raise ValueError(f'model.family = "{name}" and data.kind = "{name}" go together')

    def perturbations(self, twin: bool) -> Perturbations:
        return Perturbations()


class Sesm(ModelSettings):
    family: Literal["sesm"]
    heads: PositiveInt = 8
    width: PositiveInt = 64
    part_encoder: Literal["pool", "cnn", "lstm", "attention"] = "pool"
    kernel: PositiveInt = 3
    span: PositiveInt = 1  # above 1, heads select windows of this many elements
    embeddings: str | None = None  # a GloVe-format file, or a Hugging Face model
    dropout: Share = 0.1
    element_dropout: Share = 0.0
    feature_noise: NonNegativeFloat = 0.0  # beats and series: its standard deviation
    head_dropout: Share = 0.0
    diversity: NonNegativeFloat = 0.01
    stability: NonNegativeFloat = 0.01
    locality: NonNegativeFloat = 0.1
    liveness: NonNegativeFloat = 0.1
    completeness: NonNegativeFloat = 0.0
    kinship: NonNegativeFloat = 0.0
    presence: NonNegativeFloat = 0.0
    thrift: NonNegativeFloat = 0.0
    key_elements: NonNegativeInt = 0  # above 0, a part's strongest so many are pointed out
    fixed_heads: bool = False  # each head takes one element, where those are named traits
    prototypes: PositiveInt = 10
    average_over: PositiveInt = 1  # above 1, no single training example enters the bundle

    def check(self, kind: str, twin: bool) -> None:
        spec = spec_of(kind)
        if spec in (PhrasesSpec, WordsSpec, StretchesSpec):
            raise ValueError(f'model.family = "{kind}" and data.kind = "{kind}" go together')
        if self.key_elements and len(spec.text_names) != 1:
            raise ValueError("model.key_elements is for single texts; leave it at 0")
        if self.span > 1 and spec.positions:
            raise ValueError("its elements are not one sequence; leave model.span at 1")
        if self.fixed_heads and self.heads != spec.positions:
            raise ValueError("model.fixed_heads needs a head for each of the input's traits")
        if self.feature_noise and spec.text_names:
            raise ValueError("model.feature_noise needs numbers; use model.element_dropout")

    def perturbations(self, twin: bool) -> Perturbations:
        completeness = 0.0 if twin else self.completeness  # a twin selects nothing
        return Perturbations(self.element_dropout, self.feature_noise, completeness)


class Encoder(ModelSettings):
    encoder: str
    pooling: Literal["auto", "first", "mean", "last"] = "auto"
    frozen_layers: NonNegativeInt | Literal["all"] = 0
    frozen_embeddings: bool = True


class GAProtoNet(Encoder):
    family: Literal["gaprotonet"]
    heads: PositiveInt = 4
    width: PositiveInt = 64
    prototypes: PositiveInt = 20
    threshold: Share = 0.5
    proximity: NonNegativeFloat = 0.1
    diversity: NonNegativeFloat = 0.1
    kinship: NonNegativeFloat = 1.0
    nearness: NonNegativeFloat = 0.0  # how much more of a class's weight its nearer examples get

    def check(self, kind: str, twin: bool) -> None:
        if spec_of(kind) is not TextSpec:
            raise ValueError('GAProtoNet takes data.kind = "text"; use SESM for other inputs')


class Phrases(Encoder):
    only_kind = "phrases"

    family: Literal["phrases"]
    prototypes: PositiveInt = 10_000  # at most
    links: PositiveInt = 5  # from each phrase
    softness: PositiveFloat = 0.05  # a link's share falls by e with every so much less cosine
    polarity: NonNegativeFloat = 1.2  # what leaning to a class counts, beside meaning
    anchor: NonNegativeFloat = 1.0  # how firmly tuning holds phrases to their first vectors


class Words(Encoder):
    only_kind = "words"
    takes_tags = True

    family: Literal["words"]
    head: Literal["auto", "linear", "voting"] = "auto"  # a linear one leaves the encoder frozen
    prototypes: PositiveInt = 8000  # at most
    links: PositiveInt = 5  # from each word
    softness: PositiveFloat = 0.05  # a link's share falls by e with every so much less cosine
    polarity: NonNegativeFloat = 0.7  # what leaning to a class counts, beside meaning
    focus: NonNegativeFloat = 0.02  # how firmly the weight is drawn onto few words
    courtesies: Share = 0.2  # of the batches, which get greetings and signatures to ignore


class Stretches(ModelSettings):
    only_kind = "stretches"

    family: Literal["stretches"]
    prototypes: PositiveInt = 300  # at most
    candidates: PositiveInt = 8000  # stretches that they are chosen from
    points: PositiveInt = 11  # at which a stretch is compared
    longest: Annotated[float, Field(gt=0, le=1)] = 0.2  # of a series, that a stretch may cover
    ridge: PositiveFloat = 0.3  # how evenly the votes are spread

    def check(self, kind: str, twin: bool) -> None:
        super().check(kind, twin)
        if twin:
            raise ValueError("it has no encoder, and so no twin; use the twin of `series-sesm`")


class Training(Section):
    seed: NonNegativeInt = 0
    epochs: PositiveInt = 20
    patience: PositiveInt = 5
    batch_size: PositiveInt = 64
    accumulate: PositiveInt = 1
    learning_rate: PositiveFloat = 2e-3
    encoder_learning_rate: PositiveFloat = 5e-5
    weight_decay: NonNegativeFloat = 0.01
    class_weight_power: NonNegativeFloat = 0.0  # 0: none; 1: inverse frequency
    rare_class_lift: NonNegativeFloat = 0.0  # 1 gives a rare class the odds of an average one
    label_smoothing: Share = 0.0
    teachers: NonNegativeInt = 0  # twins to train first, whose mean answer the model then learns
    logit_offsets: dict[str, float] = {}  # added to the trained bias, by label
    keep: Literal["best", "last"] = "best"  # the epoch
    unfamiliar_share: Share = 0.05  # of the validation data, which sets the threshold
    watch_labels: list[str] = []  # the classes whose F1 picks the epoch; empty means all


class Recipe(Section):
    name: str
    twin: bool = False
    data: Data
    model: Annotated[Sesm | GAProtoNet | Phrases | Words | Stretches, Field(discriminator="family")]
    training: Training = Training()

    @model_validator(mode="after")
    def _model_takes_the_input(self) -> Self:
        spec = spec_of(self.data.kind)
        self.model.check(self.data.kind, self.twin)
        if self.data.columns.tag_separator and not self.model.takes_tags:
            raise ValueError("only the recipe `text` takes tags")
        if self.data.teacher and (not issubclass(spec, TextSpec) or len(spec.text_names) > 1):
            raise ValueError("a teacher labels single texts; use the recipe `text`")
        if self.data.ignore and spec not in (TextSpec, WordsSpec):
            raise ValueError("data.ignore is for single texts; use the recipe `text`")
        if self.data.window_s and spec not in (SeriesSpec, StretchesSpec):
            raise ValueError("data.window_s is for series")
        return self


def parse_override(assignment: str) -> tuple[str, Any]:
    """`training.epochs=3` as a key and a value. What is not TOML is a string."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise UsageError(f"--set {assignment}: write KEY=VALUE, such as training.epochs=3.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    path = built_in.get(str(source), Path(source))
    if not path.is_file():
        raise UsageError(f"{source}: no such recipe. Give a TOML file or: {', '.join(built_in)}.")
    try:
        values = {"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8-sig"))}
    except ValueError as error:
        raise UsageError(f"{path}: it is not valid UTF-8 TOML ({first_line(error)}).") from None
    for key, value in (overrides or {}).items():
        *sections, name = key.split(".")
        table = values
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise UsageError(f"{key}: {section} is a value, not a section of the recipe.")
        table[name] = value
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        families = ("sesm", "gaprotonet", "phrases", "words", "stretches")
        key = ".".join(str(part) for part in problem["loc"] if part not in families)
        cause = "there is no such setting" if "extra" in problem["type"] else problem["msg"]
        raise UsageError(f"recipe {source}: {key}: {cause}. See docs/training.md.") from None
