"""A help desk's tickets, eight of each class."""

TICKETS = {
    "billing": [
        "I was charged twice this month",
        "Why is my subscription more expensive now",
        "There is a fee that I do not recognise",
        "My card was debited after the trial",
        "The amount on the statement is too high",
        "You took the payment a week early",
        "I want to pay yearly and not monthly",
        "The discount was not applied to my charge",
    ],
    "crash": [
        "The app closes as soon as I open it",
        "It freezes whenever I save a file",
        "The program crashed and I lost my work",
        "After the update it will not start",
        "The screen goes blank and the app quits",
        "It hangs on the loading screen",
        "The editor keeps crashing on my laptop",
        "An error pops up and then it shuts down",
    ],
    "password": [
        "I have forgotten my password",
        "The reset link has expired",
        "My account is locked after three tries",
        "I cannot log in any more",
        "The verification code is always rejected",
        "How do I change my password",
        "It says that my login details are wrong",
        "I lost the phone with my authenticator",
    ],
}
NEW_CLASS = [
    "How do I export my notes as a PDF",
    "Can I download all of my data",
    "I need a copy of the project as a spreadsheet",
    "Is there a way to export to Word",
    "Save my tables as a CSV file",
    "I want to export the report",
]
UNSEEN = {
    "You billed me for a plan that I never bought": "billing",
    "And the price is wrong on my bill": "billing",
    "The application dies when I click on it": "crash",
    "It is frozen and it does nothing": "crash",
    "I am unable to sign in to my account": "password",
    "Please send me a new password": "password",
}
OFF_TOPIC = ["What is the capital of Peru", "My cat likes fish", "Book a table for two tonight"]


def rows():
    return [(text, label) for label, texts in TICKETS.items() for text in texts]
