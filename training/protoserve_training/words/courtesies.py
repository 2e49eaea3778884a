"""Made-up greetings and signatures, from which the model learns that such words say nothing."""

import re
from collections.abc import Sequence
from string import Formatter

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds import Cutter, Elements

LONGEST_WRAPPED = 100  # words
_TOPICAL_WORD = re.compile(r"[^\W\d_]{4,}")
# Each name in braces stands for any of its own options. A topic is a word of the training texts.
_PHRASES = {
    "greeting": "{hello}{addressed}{mark} {preamble}\n",
    "hello": "Hello|Hi|Hey|Dear|Good morning|Good evening|Good day|Greetings|Hiya|Howdy|Evening|"
    "To the|For the attention of|Attn:",
    "addressed": "|| there| all| everyone| support| folks| sir| sir or madam| customer service|"
    " friends| {name}| {topic} team| {topic} desk",
    "mark": ",|,|!|:|",
    "preamble": "||||||I hope you are well.|How are you?|Quick question.|Sorry to bother you.|"
    "My name is {name}.|I am writing with a request.",
    "signature": "\n{thanks} {goodbye} {name}\n{footer}",
    "thanks": "||||Thanks!|Thank you.|Thanks in advance.|Thank you for your time.|Thanks a lot.|"
    "I appreciate any help.|Please let me know.|Have a nice day.|Hope to hear from you soon.|"
    "Very grateful.|Stay safe.|Talk soon.",
    "goodbye": "|Regards,|Kind regards,|Best,|Sincerely,|Cheers,|Bye,|Yours,|Yours faithfully,|"
    "All the best,|Best wishes,|Warmly,|Cordially,|With thanks,|--",
    "name": "{first}|{first} {last}|{first} {last}|{title} {last}",
    "first": "Maria|Tom|Priya|Wei|John|Fatima|Olga|Luis|Amara|Jonas|Chloe|Kenji|Noor|Pieter|Ana",
    "last": "Smith|Khan|Lee|Garcia|Novak|Mensah|Lindqvist|Rossi|Nguyen|Dubois|O'Brien|Kowalski",
    "title": "Dr.|Mr.|Ms.|J.|A.|R. K.",
    "footer": "|||{job}|{job}, {company}|{job} / {company}|{job}\n{company}|{company}|{device}|"
    "{device}|{device}|Tel: [number]|[email]|This message is confidential.",
    "job": "{topic} Manager|Director of {topic}|Senior {topic} Analyst|{topic} Department|"
    "VP, {topic}|{topic} Lead|Chief {topic} Officer",
    "company": "{last} Ltd|{topic} Inc.|{last} {topic} GmbH|{last} & {last}|{topic} Group",
    "device": "Sent from my phone|Sent from my tablet|Sent with Outlook for Android|"
    "Sent from {topic}|Sent via {topic} for iOS|Download {topic} for {topic}|Powered by {topic}",
}


def _made_up(name: str, topics: Sequence[str], rng: np.random.Generator) -> str:
    options = topics if name == "topic" else _PHRASES[name].split("|")
    parts = Formatter().parse(options[int(rng.integers(len(options)))])
    return "".join(
        literal + (_made_up(inner, topics, rng) if inner else "") for literal, inner, *_ in parts
    )


def with_courtesies(
    texts: Elements, cutter: Cutter, rng: np.random.Generator
) -> tuple[Elements, Array]:
    """Each text within a greeting, a signature or both, and for each word whether it was added.

    Job titles and firms take their words from the texts, so only its place tells a signature.
    """
    originals = [texts.source(row) for row in range(len(texts))]
    topics = [word.title() for word in _TOPICAL_WORD.findall(" ".join(originals))] or ["Sales"]
    longer, starts = [], []
    for text in originals:
        greeting, signature = (_made_up(part, topics, rng) for part in ("greeting", "signature"))
        before, after = [(greeting, signature), (greeting, ""), ("", signature)][rng.integers(3)]
        longer.append(before + text + after)
        starts.append(len(before))
    apart = (elements := cutter(longer)).apart()
    assert apart is not None
    added = [
        (bounds[:, 0] < start) | (bounds[:, 0] >= start + len(text))
        for bounds, start, text in zip(apart.word_bounds, starts, originals, strict=True)
    ]
    return elements, np.concatenate(added)
