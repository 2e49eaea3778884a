"""Made-up greetings and signatures, from which the model learns that such words say nothing."""

import numpy as np

_NAMES = ("Maria", "Tom", "Priya", "Wei", "John Smith", "Fatima Khan", "Olga", "Dr. Lee", "Luis")
_ADDRESSED = ("", " there", " all", " everyone", " support", " folks", " sir", " customer service")
_HELLOS = ("Hello", "Hi", "Hey", "Dear", "Good morning", "Good evening", "Greetings")
_PREAMBLES = (
    *[""] * 5,
    "I hope you are well.",
    "How are you?",
    "Quick question.",
    "Sorry to bother you.",
    "My name is {name}.",
)
_THANKS = (
    *[""] * 3,
    "Thanks!",
    "Thank you.",
    "Thanks in advance.",
    "Thank you for your time.",
    "I appreciate any help.",
    "Please let me know.",
    "Have a nice day.",
    "Hope to hear from you soon.",
)
_GOODBYES = ("", "Regards,", "Kind regards,", "Best,", "Sincerely,", "Cheers,", "Bye,", "Yours,")
_FOOTERS = (
    *[""] * 4,
    "Sent from my phone",
    "Sent from my tablet",
    "Sent with Outlook for Android",
    "Sales Manager, Acme Ltd",
    "Tel: [number]",
    "[email]",
    "This message is confidential.",
)


def wrapped(text: str, rng: np.random.Generator) -> tuple[str, int]:
    """The text within a greeting, a signature or both; and where it now starts."""

    def any_of(options: tuple[str, ...]) -> str:
        return options[rng.integers(len(options))].format(name=_NAMES[rng.integers(len(_NAMES))])

    greeting = (
        f"{any_of(_HELLOS)}{any_of(_ADDRESSED)}{any_of((',', '!', ''))} {any_of(_PREAMBLES)}\n"
    )
    signature = f"\n{any_of(_THANKS)} {any_of(_GOODBYES)} {any_of(_NAMES)}\n{any_of(_FOOTERS)}"
    before, after = [(greeting, signature), (greeting, ""), ("", signature)][rng.integers(3)]
    return before + text + after, len(before)
