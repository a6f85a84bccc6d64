"""Texts on which a converted or quantized model is compared with its original."""

SENTENCES = [
    "today is sunny",
    "Yes.",
    "How many people live in Berlin?",
    "Berlin had about 3.7 million residents at the last count.",
    "The film was a delight from its first scene to its last.",
    "I waited an hour, and the soup was cold when it came.",
    "Maria Okafor joined Siemens in Munich after leaving the University of Lagos.",
    "What is the boiling point of water at high altitude?",
    "Water boils at a lower temperature where the air is thinner.",
    "My linked list crashes with a segmentation fault when it is empty.",
    "def gcd(a, b): return a if b == 0 else gcd(b, a % b)",
    "The central bank left its rate at 4.25%, and shares rose.",
    "Take one tablet twice a day, with food.",
    "cheap flights lisbon to toronto in march",
    "The tenant must give thirty days' notice in writing.",
    "She scored twice in the last ten minutes, and Brazil won the final.",
    "Not bad, though I would not buy it again.",
    "PLEASE RESET MY PASSWORD!!!",
    "Photosynthesis turns light, water and carbon dioxide into sugar.",
    "Der Zug nach Zürich fährt um acht Uhr ab.",
    "¿Dónde está la estación más cercana?",
    "Сегодня в Москве идёт снег.",
    "今天天气很好，我们去公园吧。",  # noqa: RUF001
    "  spaces,\ttabs\nand a snowman: \N{SNOWMAN} ",
]
PARAGRAPHS = [" ".join(SENTENCES[start : start + 6]) for start in range(0, len(SENTENCES), 3)]
LONG = " ".join(SENTENCES * 3)  # over 512 tokens
