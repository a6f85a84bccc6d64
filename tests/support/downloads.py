"""One small class, as each LMS downloads it. A script that exits with 0 earns 10 points."""

from typing import NamedTuple

AUTOGRADER = {
    "callboard.toml": 'files = ["main.sh"]\nmax_score = 10\n[[stages]]\nrun = "sh main.sh"\n'
}
RIGHT, WRONG = "exit 0\n", "exit 1\n"


class Download(NamedTuple):
    roster: str
    files: dict[str, str]
    scores: dict[str, int]


BLACKBOARD = Download(
    '\ufeff"Last Name","First Name","Username","Student ID","Last Access","Availability",'
    '"Total [Total Pts: up to 10 Score] |70","Lab_1 [Total Pts: 10 Score] |71"\r\n'
    '"Núñez","José","j_nunez","0041","2026-03-01 10:00:00","Yes","","Needs Grading"\r\n'
    '"Li","Mei","mli","0042","2026-03-01 10:00:00","Yes","","Needs Grading"\r\n',
    {
        "Lab_1_j_nunez_attempt_2026-02-27-09-00-00.txt": "Name: José Núñez (j_nunez)\n",
        "Lab_1_j_nunez_attempt_2026-02-27-09-00-00_main.sh": WRONG,
        "Lab_1_j_nunez_attempt_2026-03-02-00-10-05.txt": "Name: José Núñez (j_nunez)\n",
        "Lab_1_j_nunez_attempt_2026-03-02-00-10-05_main.sh": RIGHT,
        "Lab_1_mli_attempt_2026-03-01-22-29-43.txt": "Name: Mei Li (mli)\n",
        "Lab_1_mli_attempt_2026-03-01-22-29-43_main.sh": WRONG,
    },
    {"j_nunez": 10, "mli": 0},
)
BRIGHTSPACE = Download(
    "OrgDefinedId,Username,Last Name,First Name,Email,Sections,"
    "Lab 1 Points Grade <Numeric MaxPoints:10 Weight:5>,End-of-Line Indicator\r\n"
    "#0041,#jnunez,Núñez,José,jn@example.edu,Lab A,,#\r\n"
    "#0042,#mli,Li,Mei,ml@example.edu,Lab B,,#\r\n",
    {
        "index.html": "<html></html>",
        "42-900 - José Núñez - Mar 1, 2026 1205 PM/main.sh": WRONG,
        "42-900 - José Núñez - Mar 1, 2026 120 PM/main.sh": RIGHT,
        "42-900 - José Núñez - Feb 27, 2026 905 PM/main.sh": WRONG,
        "41-900 - Mei Li - Mar 1, 2026 1001 AM/main.sh": WRONG,
    },
    {"jnunez": 10, "mli": 0},
)
CLASSROOM = Download(
    '"identifier","github_username","github_id","name"\n'
    '"jnunez","Octo-Mei","11","José Núñez"\n"mli","mei","12",""\n',
    {"lab-1-octo-mei/main.sh": RIGHT, "lab-1-mei/main.sh": WRONG},
    {"jnunez": 10, "mli": 0},
)
AUTOLAB = Download(
    "S26,j_nunez@example.edu,Núñez,José,SCS,CS,2,L,15213,1,A\n"
    "S26,mli@example.edu,Li,Mei,SCS,CS,2,L,15213,1,B\n",
    {
        "j_nunez@example.edu_9_main.sh": WRONG,
        "j_nunez@example.edu_10_main.sh": RIGHT,
        "mli@example.edu_1_main.sh": WRONG,
    },
    {"j_nunez@example.edu": 10, "mli@example.edu": 0},
)
MOODLE_GROUPS = Download(
    'Identifier,"Full name","Email address",Group,Grade,"Maximum Grade","Last modified (grade)"\n'
    '"Participant 7","José Núñez",jn@example.edu,"Team 1.1",,10.00,-\n'
    '"Participant 8","Mei Li",ml@example.edu,"Team 1.1",,10.00,-\n'
    '"Participant 9","Sam Roy",sr@example.edu,"Team 11",,10.00,-\n',
    {
        "Team 1.1_9_assignsubmission_file/main.sh": RIGHT,
        "Team 11_7_assignsubmission_file/main.sh": WRONG,
    },
    {"jn@example.edu": 10, "ml@example.edu": 10, "sr@example.edu": 0},
)
DOWNLOADS = {
    "blackboard": BLACKBOARD,
    "brightspace": BRIGHTSPACE,
    "classroom": CLASSROOM,
    "autolab": AUTOLAB,
    "moodle-groups": MOODLE_GROUPS,
}
