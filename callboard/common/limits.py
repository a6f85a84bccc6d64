"""Every fixed limit, in one place.

`make docs` writes `docs/reference/limits.md` from this file. A `# --- Heading ---` starts a table,
and a comment right under it introduces the table. The comment above a limit is its row, and the
end of its name gives its unit.
"""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# --- Requests ---

# The name of a course, assignment, worker or model, and a person's id, name or address. The first
# four take letters, digits, `-`, `_` and `.`, with no `.` first.
NAME_LENGTH = 200
# A short text, such as a hostname, an idempotency key or the reason for an override.
TEXT_LENGTH = 1000
# A JSON body. This also bounds a prediction over the ML Commons, OpenAI, Cohere and TEI routes.
JSON_BODY_BYTES = 16 * MIB
# Levels of nesting in JSON.
JSON_DEPTH = 64
# How many times its own size aliases may add to a YAML file, beyond 1 MiB.
YAML_ALIAS_GROWTH = 4
# Items on a page of a listing, and rows of each kind in a preview of a roster, download or
# gradebook. A preview still counts them all.
PAGE_ITEMS = 1000
# A pause in a request's body. After it the request gets a 408 and is closed.
BODY_PAUSE_SECONDS = 60
# Fields of a form, not counting a submission's files.
FORM_FIELDS = 1000
# Those fields and the files' names, together.
FORM_TEXT_BYTES = 16 * MIB

# --- Server processes ---
# Web keeps a submission or an autograder in its temporary folder (`TMPDIR`) while it works on it,
# and answers 503 if that is full. Class downloads and models go straight to MongoDB.

# Open connections of one web process.
WEB_CONNECTIONS = 10_000
# Event streams of `/api/v1` among those connections. The rest are kept for other calls.
OPEN_STREAMS = 8000
# Uploads and exports that one web process works on at once. Others wait, and an upload keeps the
# time at which it arrived.
OFFLOAD_PROCESSES = 4
# Background work of one kind that waits in one control process. A sweep asks again for the rest.
BACKGROUND_WAITING = 1000
# Workers that one `callboard up` starts.
LOCAL_WORKERS = 256
# A Broadway courses file.
COURSES_FILE_BYTES = 16 * MIB

# --- Workers ---

# Slots of one worker.
SLOTS = 1024
# Labels of one worker.
LABELS = 64
# Features that one worker can tell the server it supports.
ABILITIES = 256
# Lines that are kept of a worker's history.
WORKER_HISTORY = 100
# A worker's count of failures, which goes no higher.
FAILURES_KEPT = 32
# Jobs on a dead worker that can later be found to have caused its death.
FAILURE_JOBS = 64
# A drain's deadline.
DRAIN_SECONDS = 86_400
# One call of the discovery script or the scale script.
DISCOVERY_SECONDS = 30
# The output of either script.
HOSTFILE_BYTES = 4 * MIB
# Slots that the scale script is asked for.
FLEET_SLOTS = 1_000_000
# Each of a worker's two caches, of files and of Python environments. What is in use stays, even
# above this.
WORKER_CACHE_BYTES = 20 * GIB
# Files in a package that a worker unpacks into its cache.
UNPACKED_ENTRIES = 100_000
# The time after which a worker hashes a cached file again before using it.
CACHE_REREAD_SECONDS = 3600

# --- Joining a machine ---

# Uses of one invitation.
INVITE_USES = 1_000_000
# How long an invitation works by default.
INVITE_DEFAULT_SECONDS = 24 * 3600
# How long an invitation can work.
INVITE_SECONDS = 3650 * 24 * 3600
# How long an expired invitation is still listed.
INVITE_HISTORY_DAYS = 30
# The revoked credentials that are remembered for a worker's id, so that none can join again.
REVOKED_CREDENTIALS = 20
# A request to join. It is small because anyone may send one.
ENROLMENT_BODY_BYTES = 4 * KIB
# The certificates that a joining machine fetches from the server.
AUTHORITY_BYTES = 4 * MIB
# The life of the private certificate authority of `up --public`.
AUTHORITY_YEARS = 100
# The life of each certificate that it signs. One is renewed after two thirds of that.
CERTIFICATE_DAYS = 90

# --- Proofs and second opinions ---

# Workers that are asked for their opinion of one job.
OPINIONS = 3
# Autograders on which one worker is remembered as proven. The latest are kept.
WORKER_PROOFS = 200
# Autograders from which one worker is remembered as barred. The latest are kept.
WORKER_BARS = 100
# How long a worker stays barred. Then it is unproven again.
BAR_HOURS = 24
# Barred workers that are listed.
BARRED_WORKERS_SHOWN = 20
# The output that is kept of a barred worker's last proof.
PROOF_OUTPUT_BYTES = 64 * KIB
# The age up to which a result is confirmed by its worker's proof. An older one is regraded.
CONFIRM_SECONDS = 60
# How long an unconfirmed result may still be regraded automatically.
REVIEW_DAYS = 7

# --- Courses and rosters ---

# People in one course, including those who have dropped.
ROSTER_PEOPLE = 200_000
# Other ids of one person. The newest are kept.
PERSON_ALIASES = 20
# A roster's file. This also bounds all the students' variables in a run.
ROSTER_BYTES = 12 * MIB
# Lines of a roster's file, including blank ones and those inside a cell.
ROSTER_LINES = 500_000
# An `.xlsx` roster, unpacked.
WORKBOOK_BYTES = 64 * MIB
# Files inside an `.xlsx` roster.
WORKBOOK_PARTS = 1000
# Cells of an `.xlsx` roster.
WORKBOOK_CELLS = 2_000_000
# Tests in an export that has a column for each. A spreadsheet has 16,384 columns.
EXPORT_TESTS = 16_000
# Schedules of one assignment.
SCHEDULES = 100
# A student's slip days.
SLIP_DAYS = 1000
# An extension that is given in days.
EXTENSION_DAYS = 1000
# A grace period.
GRACE_SECONDS = 7 * 24 * 3600
# Submissions that a quota can allow.
QUOTA = 100_000

# --- Runs and jobs ---

# An assignment's configuration, and each settings file of an autograder, such as `callboard.toml`,
# `run_autograder` or `autograde-Makefile`.
CONFIG_BYTES = 1 * MIB
# Stages in a pipeline.
STAGES = 100
# Students in a run or in a roster's file, and jobs in a regrade.
RUN_STUDENTS = 100_000
# Students in a run with the priority `student`.
STUDENT_PRIORITY_JOBS = 10
# Runs, students or workers that a regrade names, of each kind.
REGRADE_NAMES = 10_000
# The records of a run's submissions, which is about 20,000 of them. With the configuration they
# must fit in one MongoDB document.
RUN_SUBMISSIONS_BYTES = 14 * MIB
# The size of a run's configuration times the number of its students.
RUN_STAGE_BYTES = 512 * MIB
# A worker's report of a job, or a Broadway grader's as a body or a WebSocket message.
REPORT_BODY_BYTES = 128 * MIB
# The stages' results in that report. Larger ones are dropped, and the outcome is kept.
STAGE_RESULTS_BYTES = 1 * MIB
# Each of a job's stdout and stderr. A longer one is cut in the middle.
LOG_BYTES = 4 * MIB
# Output of one attempt that is shown live, of each stream. The stored log always begins with all of
# it.
LIVE_LOG_CHARACTERS = 500_000
# Pieces in which that output arrives.
LIVE_LOG_PIECES = 10_000
# Live logs that one web process has open.
LOG_STREAMS = 1000

# --- Sandboxes ---

# A stage's `timeout`. It is high enough for a row of nines that stands for "no limit".
STAGE_SECONDS = 365 * 24 * 3600
# A stage that waits for a CPU may last this many times its `timeout`.
STAGE_STRETCH = 10
# How long even the shortest stage may wait for a CPU.
STAGE_LEAST_WAIT_SECONDS = 30
# The least `memory` of a stage, which is Docker's own minimum.
STAGE_LEAST_MEMORY_BYTES = 6 * MIB
# The most `memory` or `disk` of a stage. The least `disk` is 1 MiB.
STAGE_SIZE_BYTES = 16 * 1024 * GIB
# A stage's `processes`.
STAGE_PROCESSES = 32_768
# CPU numbers in `cpuset_cpus` must be below this.
STAGE_CPUS = 8192
# One argument, or one `NAME=value`. Linux passes no more.
STAGE_VALUE_BYTES = 128 * KIB - 1
# A stage's entrypoint and variables, together.
STAGE_COMMAND_BYTES = 1 * MIB
# Levels of folders in `/job`.
JOB_FOLDER_DEPTH = 128
# A claimed job's wait for room on its worker. Then it is queued again.
ROOM_WAIT_SECONDS = 1800
# Images built by autograders' set-up that one worker keeps.
BUILT_IMAGES = 20

# --- Autograders ---

# An autograder, unpacked.
AUTOGRADER_BYTES = 2 * GIB
# Files in an autograder.
AUTOGRADER_FILES = 100_000
# Paths in an autograder's `files`, or in one `provide`.
EXPECTED_FILES = 1000
# An Autolab `autograde.tar` whose files are listed to guess the submission's file name.
AUTOLAB_LISTED_BYTES = 64 * MIB
# Installing `requirements.txt` or running `setup.sh`, with 2 GiB of memory. This fits in the
# default pull allowance.
INSTALL_SECONDS = 540
# The disk space that this may use.
INSTALL_BYTES = 16 * GIB
# Earlier submissions that are shown to an autograder.
EARLIER_SUBMISSIONS = 100
# A job's results files.
RESULTS_FILE_BYTES = 64 * MIB
# Tests in those files.
REPORTED_TESTS = 100_000
# Tests that are kept of one result. The rest still count towards its score.
RESULT_TESTS = 5000
# A score or a weight.
POINTS = 10**12
# Messages that are kept of one result, all tests together. Gradescope results up to this size are
# passed whole to the next submission; of larger ones, it gets the kept tests and messages.
FEEDBACK_BYTES = 1 * MIB
# Tags, lines and Markdown marks in one message. One with more is shown as plain text.
RENDERED_MARKS = 10_000

# --- Tests and commands that run as the student ---
# One call through `as_student.load` can return 16 MiB, and print 1,000,000 characters.

# `[[tests]]` in one autograder.
TESTS = 1000
# A test's name.
TEST_NAME_LENGTH = 200
# A test's output, printed or expected.
TEST_OUTPUT_BYTES = 16 * MIB
# The time added to a job's deadline to prepare and judge each test, besides its `timeout`.
TEST_HANDLING_SECONDS = 15
# Matching one test's output against a pattern.
PATTERN_SECONDS = 2
# The student's folder, which is copied for each test or `as-student` command.
COPIED_BYTES = 2 * GIB
# Files in that folder.
COPIED_FILES = 50_000
# `as-student` commands that one job runs at once. Others wait.
STUDENT_COMMANDS = 4

# --- Submissions ---

# One submission, unpacked.
SUBMISSION_BYTES = 256 * MIB
# Files in one submission, or in one form.
SUBMISSION_FILES = 20_000
# A class's download, unpacked.
DOWNLOAD_BYTES = 32 * GIB
# Files in a class's download.
DOWNLOAD_FILES = 1_000_000
# Students in a group, when graded on the fleet.
GROUP_STUDENTS = 100
# Notes that are kept about a submission.
SUBMISSION_NOTES = 20
# Files that a receipt lists. The hash of their zip covers the rest.
RECEIPT_FILES = 200
# One student's submissions to one assignment that have yet to be graded.
OWN_UNGRADED = 20
# Submissions that one student follows live at once, in one web process. A stream gives its place in
# the queue at most every 2 seconds, and closes within 20 seconds of a dropped connection.
OWN_STREAMS = 30

# --- Archives ---
# An archive may hold as many folders as files.

# Levels of archives inside one another that are unpacked.
NESTED_ARCHIVES = 3
# A path in an archive. Each part of it can have 255 bytes.
ARCHIVE_PATH_BYTES = 1024
# The headers of one file in a tar, with its long name and attributes.
TAR_HEADER_BYTES = 1 * MIB
# The headers of a tar's files, on average.
TAR_USUAL_HEADER_BYTES = 8 * KIB

# --- Git ---
# The files that are handed in have the limits of any submission.

# One commit as it is sent, including what lies outside the assignment's folder.
GIT_FETCH_BYTES = 256 * MIB
# Fetching that commit.
GIT_FETCH_SECONDS = 120
# The list of a repository's branches and tags.
GIT_REFS_BYTES = 4 * MIB
# Looking up a branch or tag in that list.
GIT_LOOKUP_SECONDS = 20
# The address space of each git process.
GIT_MEMORY_BYTES = 2 * GIB
# The CPU time of each git process.
GIT_CPU_SECONDS = 30
# Lookups that one control process makes at once.
GIT_LOOKUPS = 32
# Commits that one control process fetches at once.
GIT_FETCHES = 4
# The delay of a lookup above which staff are told of it.
GIT_PROMPT_SECONDS = 60
# How long a host that is down is retried. Tries are at most 30 seconds apart for a lookup, and 5
# minutes for files.
GIT_RETRY_DAYS = 3
# Requests under way of one student or group, for one assignment.
GIT_PENDING = 10
# Such requests in an hour.
GIT_HOURLY = 60

# --- Webhooks ---

# Webhooks of one course.
COURSE_WEBHOOKS = 10
# A webhook's URL.
WEBHOOK_URL_LENGTH = 2000
# Webhooks that one control process posts to at once.
WEBHOOK_SENDERS = 1000
# One try at delivering an event.
WEBHOOK_SECONDS = 15
# How long an event is retried.
WEBHOOK_RETRY_DAYS = 3
# How long an event is listed.
WEBHOOK_HISTORY_DAYS = 30

# --- LTI ---

# Registered LMSs.
LTI_PLATFORMS = 100
# Deployments of one LMS.
LTI_DEPLOYMENTS = 1000
# Other hosts of one LMS.
LTI_SERVICE_URLS = 20
# LMS courses that are tied to one course.
LTI_TIES = 100
# Gradebook columns of one LMS course.
LTI_COLUMNS = 5000
# A URL of an LMS. Canvas puts a whole token into a deep link's return URL.
LTI_URL_LENGTH = 8000
# A launch. It is small because anyone may send one.
LTI_FORM_BYTES = 256 * KIB
# The age of a launch's token, whatever its own expiry.
LTI_LAUNCH_SECONDS = 600
# The allowance for an LMS's clock that differs from ours.
LTI_SKEW_SECONDS = 60
# The time after a launch in which to tie a course and choose assignments.
LTI_CHOOSING_SECONDS = 1800
# How long an LMS's keys are cached, unless it names a new one.
LTI_KEYS_SECONDS = 3600
# One call to an LMS.
LTI_CALL_SECONDS = 15
# The answer to one call.
LTI_ANSWER_BYTES = 8 * MIB
# Pages of an LMS's roster, or of its list of columns.
LTI_PAGES = 1000
# Fetching all of those pages.
LTI_LIST_SECONDS = 240
# The longest pause before a grade is sent again.
LTI_RETRY_SECONDS = 3600
# LMS courses that one control process sends grades to at once.
LTI_SENDERS = 8

# --- Signing in ---

# How long a sign-in lasts.
SESSION_SECONDS = 7 * 24 * 3600
# How long a sign-in link works by default.
LINK_DEFAULT_SECONDS = 180 * 24 * 3600
# How long a sign-in link can work.
LINK_SECONDS = 730 * 24 * 3600
# Student tokens of one person in one course.
OWN_TOKENS = 20
# The period in which the next three are counted.
SIGN_IN_PERIOD_SECONDS = 300
# Failed sign-ins in one browser.
BROWSER_FAILURES = 10
# Failed sign-ins from one address.
ADDRESS_FAILURES = 100
# Sign-ins as one person.
PERSON_SIGN_INS = 100
# The length from which a token is too long to guess, so that it works even from an address that is
# over its limit.
UNGUESSABLE_LENGTH = 32
# The time from leaving for the campus's sign-on to coming back.
SIGN_ON_SECONDS = 15 * 60
# Silence from the sign-on's provider.
SIGN_ON_CALL_SECONDS = 10
# How long the provider's addresses and keys are cached, unless a signature fails.
SIGN_ON_CACHE_SECONDS = 3600
# The path of the page to return to after the sign-on. A longer one leads to the home page.
SIGN_ON_PATH_LENGTH = 500

# --- Model packages ---
# An ML Commons upload must finish within an hour, and its task is kept for 7 days.

# A model's zip.
MODEL_BYTES = 8 * GIB
# A model, unpacked.
MODEL_UNPACKED_BYTES = 16 * GIB
# Files in a model.
MODEL_ENTRIES = 10_000
# `config.json`, and each other file that is read to recognise a model.
MODEL_CONFIG_BYTES = 4 * MIB
# Installing the converter, and each conversion of a model.
MODEL_CONVERSION_SECONDS = 1800
# One chunk of an ML Commons upload.
MODEL_CHUNK_BYTES = 16 * MIB
# Chunks in an ML Commons upload.
MODEL_CHUNKS = 10_000
# The metadata of an ML Commons registration.
MODEL_NOTES_BYTES = 256 * KIB
# The `size` of an ML Commons search.
SEARCH_HITS = 10_000

# --- Deploying models ---
# A canary takes from 1% to 99% of the requests.

# Versions of one model that are kept at once.
MODEL_VERSIONS = 500
# A version's options, with what is read from its files.
MODEL_SPEC_BYTES = 16 * KIB
# A version's variables as JSON, which must fit in an upload's header.
MODEL_ENV_BYTES = 8000
# The shortest value of a variable that is hidden where a model prints it.
MODEL_SECRET_CHARACTERS = 6
# A file for `model apply`.
MODELS_FILE_BYTES = 1 * MIB
# Replicas of one model, and workers that one call names.
MODEL_REPLICAS = 1000
# GPUs of one worker, or of one replica.
GPUS = 128
# A deploy's `--timeout`.
MODEL_LOAD_SECONDS = 24 * 3600
# A deploy's `--watch`, and `--scale-down-after`, which is at least 2 seconds.
MODEL_WAIT_SECONDS = 24 * 3600
# `--requests-per-replica`.
MODEL_REQUESTS_PER_REPLICA = 10_000
# Changes that a model's history keeps. The latest are kept.
MODEL_HISTORY = 1000
# Models that one token names.
TOKEN_MODELS = 1000
# A replica's log. The newest output is kept.
REPLICA_LOG_CHARACTERS = 256 * KIB
# One piece of that log. A worker sends two a second.
REPLICA_LOG_PIECE_CHARACTERS = 32 * KIB
# One line of that log.
REPLICA_LOG_LINE_CHARACTERS = 4000
# Lines that can be asked for from the end of a model's logs.
MODEL_LOG_TAIL_LINES = 10_000
# Ended replicas of one model whose logs are kept.
ENDED_REPLICA_LOGS = 50

# --- Predictions ---

# `--max-length`, the tokens to which a text is cut.
TEXT_TOKENS = 1_000_000
# `--max-batch`, the requests that run as one.
PREDICT_BATCH = 1024
# Texts in one prediction.
PREDICT_TEXTS = 2048
# Inputs, or outputs, in an Open Inference request. Each can have 32 dimensions.
PREDICT_TENSORS = 10_000
# Elements and rows in the tensors for a Python model.
PREDICT_JSON_ELEMENTS = 2**22
# A prediction's input, over `/api/v2` or Open Inference.
PREDICT_BODY_BYTES = 64 * MIB
# A prediction's output.
PREDICT_OUTPUT_BYTES = 64 * MIB
# A prediction's `timeout`.
PREDICT_SECONDS = 3600
# A prediction with more text than this runs in slices of this size, or of one text.
PREDICT_SLICE_CHARACTERS = 2048
# Sliced predictions that one replica holds. It then takes no more.
PREDICT_LARGE_HELD = 32
# All the inputs that wait in one web process.
PREDICT_WAITING_BYTES = 256 * MIB

# --- The dashboard ---
# A page of the dashboard lists 25 rows.

# Workers and unfinished jobs from which the overview shows the last sweep's counts.
COUNTED_LIVE = 1000
# Problems of one kind that the overview names.
CONCERNS_OF_A_KIND = 5
# Results behind a run's histogram and pass rates. The first are used.
SUMMARISED_RESULTS = 2000
# Each of stdout and stderr on a job's page. Links lead to all of it.
SHOWN_LOG_BYTES = 256 * KIB


def longest_stage_seconds(timeout: float) -> float:
    return max(STAGE_STRETCH * timeout, timeout + STAGE_LEAST_WAIT_SECONDS)


def spell_bytes(size: float) -> str:
    """A size as messages and docs give it: `4 MiB`."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size:.0f} bytes"
