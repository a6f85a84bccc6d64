"""`check.py PROGRAM` grades one program, and prints the results as Gradescope's JSON.

The assignment: read whole numbers from 1 to 3999, one on each line, and print each as a Roman
numeral. It sets no limits of its own; the sandbox stops what runs away.
"""

import itertools
import json
import subprocess
import sys

CASES = {
    1: "I",
    3: "III",
    4: "IV",
    9: "IX",
    14: "XIV",
    40: "XL",
    90: "XC",
    400: "CD",
    1994: "MCMXCIV",
    3999: "MMMCMXCIX",
}

numbers = "".join(f"{number}\n" for number in CASES)
done = subprocess.run(
    [sys.executable, sys.argv[1]], input=numbers, capture_output=True, text=True, errors="replace"
)
answers = itertools.chain(done.stdout.splitlines(), itertools.repeat("nothing"))
tests = [
    {
        "name": f"{number} is {numeral}",
        "score": int(answer.strip() == numeral),
        "max_score": 1,
        "output": f"printed {answer}",
    }
    for (number, numeral), answer in zip(CASES.items(), answers, strict=False)
]
crash = "".join(done.stderr.splitlines()[-1:]) if done.returncode else ""
print(json.dumps({"output": crash, "tests": tests}))
