"""Every size limit, in one place. `docs/limits.md` lists them for users."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# Requests
NAME_LENGTH = 200
TEXT_LENGTH = 1000
JSON_BODY_BYTES = 16 * MIB
JSON_DEPTH = 64
YAML_ALIAS_GROWTH = 4  # times its own size that aliases may add to a YAML file, beyond 1 MiB
PAGE_ITEMS = 1000
WEB_CONNECTIONS = 10_000  # of one web process
OPEN_STREAMS = 8000  # among them; the rest are kept for other calls
BODY_PAUSE_SECONDS = 60  # in which no byte of a request's body comes
FORM_FIELDS = 1000  # beside a submission's files
FORM_TEXT_BYTES = 16 * MIB  # those fields and the files' names, together
OFFLOAD_PROCESSES = 4  # of one web process; further unpacking and exports wait their turn
COURSES_FILE_BYTES = 16 * MIB

# Workers
LOCAL_WORKERS = 256  # of one `callboard up`
SLOTS = 1024
FLEET_SLOTS = 1_000_000  # that a scale script is asked for
LABELS = 64
WORKER_HISTORY = 100  # lines kept
FAILURES_KEPT = 32  # of one worker; its count goes no higher
FAILURE_JOBS = 64  # of the jobs that a worker died with, those that can be found to blame
HOSTFILE_BYTES = 4 * MIB
DISCOVERY_SECONDS = 30
DRAIN_SECONDS = 86_400

# Joining
INVITE_USES = 1_000_000
INVITE_DEFAULT_SECONDS = 24 * 3600
INVITE_SECONDS = 3650 * 24 * 3600
INVITE_HISTORY_DAYS = 30  # after it has expired
ENROLMENT_BODY_BYTES = 4 * KIB  # anyone may send one
AUTHORITY_BYTES = 4 * MIB
AUTHORITY_YEARS = 100
CERTIFICATE_DAYS = 90

# Proofs and second opinions
OPINIONS = 3  # workers that are asked about one job
WORKER_PROOFS = 200  # autograders that a worker is remembered to have proved itself on
WORKER_BARS = 100
BAR_HOURS = 24  # then the worker is unproven again
BARRED_WORKERS_SHOWN = 20
PROOF_OUTPUT_BYTES = 64 * KIB
CONFIRM_SECONDS = 60  # an older result is not confirmed by its worker's proof, but regraded
REVIEW_DAYS = 7  # for how long an unconfirmed result may be regraded unasked

# Courses
ROSTER_PEOPLE = 200_000  # with those who have dropped
PERSON_ALIASES = 20  # the newest
SCHEDULES = 100  # of one assignment
SLIP_DAYS = 1000
EXTENSION_DAYS = 1000
GRACE_SECONDS = 7 * 24 * 3600
QUOTA = 100_000  # submissions

# Grading
CONFIG_BYTES = 1 * MIB
STAGES = 100
RUN_STUDENTS = 100_000
REGRADE_NAMES = 10_000  # each of the runs, students and workers in a selection
STUDENT_PRIORITY_JOBS = 10  # in one run
ROSTER_BYTES = 12 * MIB
RUN_SUBMISSIONS_BYTES = 14 * MIB  # a roster of submissions; with the configuration, one document
ROSTER_LINES = 500_000  # of its file, with blank ones and those inside a cell
EXPORT_TESTS = 16_000  # columns of an export; a spreadsheet has 16,384
WORKBOOK_BYTES = 64 * MIB  # an .xlsx roster, unpacked
WORKBOOK_PARTS = 1000
WORKBOOK_CELLS = 2_000_000
RUN_STAGE_BYTES = 512 * MIB  # the student pipeline's size times the number of students
REPORT_BODY_BYTES = 128 * MIB
LOG_BYTES = 4 * MIB  # each of stdout and stderr
STAGE_RESULTS_BYTES = 1 * MIB

# Live logs
LIVE_LOG_CHARACTERS = 500_000  # of each stream; even at 4 bytes each, a cut log starts with them
LIVE_LOG_PIECES = 10_000
LOG_STREAMS = 1000  # of one web process

# Git
GIT_FETCH_BYTES = 256 * MIB  # of one commit, as it is sent
GIT_FETCH_SECONDS = 120
GIT_LOOKUP_SECONDS = 20
GIT_REFS_BYTES = 4 * MIB  # the list of a repository's branches and tags
GIT_MEMORY_BYTES = 2 * GIB  # address space of each git process
GIT_CPU_SECONDS = 30  # of each
GIT_LOOKUPS = 32  # that one control makes at once, like the next
GIT_FETCHES = 4
GIT_PROMPT_SECONDS = 60  # a tip that is looked up later than this is shown to staff
GIT_RETRY_DAYS = 3
GIT_PENDING = 10  # requests of one student or group for one assignment, like the next
GIT_HOURLY = 60

# Webhooks
COURSE_WEBHOOKS = 10
WEBHOOK_URL_LENGTH = 2000
WEBHOOK_SENDERS = 1000  # webhooks that one control posts to at once
WEBHOOK_SECONDS = 15  # for one try
WEBHOOK_RETRY_DAYS = 3
WEBHOOK_HISTORY_DAYS = 30

# Sandboxes
STAGE_SECONDS = 365 * 24 * 3600  # above a row of nines that stands for "no limit"
STAGE_LEAST_MEMORY_BYTES = 6 * MIB  # Docker's own floor
STAGE_SIZE_BYTES = 16 * 1024 * GIB  # the most that `memory` or `disk` may ask for
STAGE_PROCESSES = 32_768
STAGE_CPUS = 8192
STAGE_VALUE_BYTES = 128 * KIB - 1  # one argument or `NAME=value`: Linux passes no more
STAGE_COMMAND_BYTES = 1 * MIB  # entrypoint and environment together
JOB_FOLDER_DEPTH = 128
STAGE_STRETCH = 10  # times its `timeout` that a stage may last while it waits for a CPU
STAGE_LEAST_WAIT_SECONDS = 30  # what even the shortest stage may wait
ROOM_WAIT_SECONDS = 1800  # a claimed job's wait for its neighbours to end
CACHE_REREAD_SECONDS = 3600  # after this, a worker's cached files are hashed again before use
BUILT_IMAGES = 20

# Autograders and submissions
AUTOGRADER_BYTES = 2 * GIB  # unpacked, like the next two
SUBMISSION_BYTES = 256 * MIB
DOWNLOAD_BYTES = 32 * GIB
AUTOGRADER_FILES = 100_000
SUBMISSION_FILES = 20_000
DOWNLOAD_FILES = 1_000_000
NESTED_ARCHIVES = 3
GROUP_STUDENTS = 100
EXPECTED_FILES = 1000
AUTOLAB_LISTED_BYTES = 64 * MIB  # of an `autograde.tar` whose names help to guess the hand-in's
SUBMISSION_NOTES = 20
RECEIPT_FILES = 200  # that a receipt lists; the hash of the zip covers the rest
OWN_STREAMS = 30  # that one student follows at once, in one web process
OWN_UNGRADED = 20  # one student's submissions to one assignment that wait or run
POINTS = 10**12
EARLIER_SUBMISSIONS = 100
INSTALL_SECONDS = 540  # within the default pull allowance
INSTALL_BYTES = 16 * GIB
RESULTS_FILE_BYTES = 64 * MIB
REPORTED_TESTS = 100_000
RESULT_TESTS = 5000  # that are kept of those
FEEDBACK_BYTES = 1 * MIB  # what is kept of one result's messages, all its tests together
RENDERED_MARKS = 10_000  # tags, lines and Markdown's marks in a message; above it, it is plain text

# Tests that the worker judges, and commands run as the student
TESTS = 1000
TEST_NAME_LENGTH = 200
TEST_OUTPUT_BYTES = 16 * MIB  # printed, or expected
TEST_HANDLING_SECONDS = 15  # added to a job's deadline, to prepare and judge each test
PATTERN_SECONDS = 2
COPIED_BYTES = 2 * GIB  # of the student's folder, which is copied for each
COPIED_FILES = 50_000
STUDENT_COMMANDS = 4  # of one job, at once

# Stored files and archives
ARCHIVE_PATH_BYTES = 1024
TAR_HEADER_BYTES = 1 * MIB  # of one file, with its long name and attributes
TAR_USUAL_HEADER_BYTES = 8 * KIB  # on average
UNPACKED_ENTRIES = 100_000
WORKER_CACHE_BYTES = 20 * GIB  # what is in use stays, even above this

# Model packages and predictions
MODEL_BYTES = 8 * GIB
MODEL_UNPACKED_BYTES = 16 * GIB
MODEL_ENTRIES = 10_000
MODEL_CONFIG_BYTES = 4 * MIB  # each JSON file that is read to recognise a model
MODEL_CONVERSION_SECONDS = 1800  # to install the converter, and again to convert a model
MODEL_CHUNK_BYTES = 16 * MIB
MODEL_CHUNKS = 10_000
MODEL_NOTES_BYTES = 256 * KIB  # what an ML Commons registration says of a model
SEARCH_HITS = 10_000
TEXT_TOKENS = 1_000_000
PREDICT_BATCH = 1024
PREDICT_TEXTS = 2048  # in one request
PREDICT_TENSORS = 10_000  # each of a request's inputs and outputs
PREDICT_JSON_ELEMENTS = 2**22  # of the tensors for a Python model, with their rows
PREDICT_BODY_BYTES = 64 * MIB
PREDICT_OUTPUT_BYTES = 64 * MIB
PREDICT_SECONDS = 3600
PREDICT_SLICE_CHARACTERS = 2048  # a request with more text runs in slices of this much
PREDICT_LARGE_HELD = 32  # a replica that holds this many sliced requests takes no more
PREDICT_WAITING_BYTES = 256 * MIB  # of all requests that one web process holds

# Models
MODEL_VERSIONS = 500  # kept at once
MODEL_SPEC_BYTES = 16 * KIB
MODEL_ENV_BYTES = 8000  # as JSON, which must fit in an upload's header
MODEL_SECRET_CHARACTERS = 6  # a shorter value is not hidden where a model prints it
MODELS_FILE_BYTES = 1 * MIB
MODEL_LOG_TAIL_LINES = 10_000
REPLICA_LOG_CHARACTERS = 256 * KIB  # the newest are kept
REPLICA_LOG_PIECE_CHARACTERS = 32 * KIB  # two are sent a second
REPLICA_LOG_LINE_CHARACTERS = 4000
ENDED_REPLICA_LOGS = 50  # of each model
TOKEN_MODELS = 1000
GPUS = 128  # of one worker, or of one replica
ABILITIES = 256  # of one worker
MODEL_REPLICAS = 1000
MODEL_LOAD_SECONDS = 24 * 3600
MODEL_WAIT_SECONDS = 24 * 3600  # a rollout's watch, and the wait before scaling down
MODEL_REQUESTS_PER_REPLICA = 10_000
MODEL_HISTORY = 1000  # the latest changes

# LTI
LTI_PLATFORMS = 100
LTI_DEPLOYMENTS = 1000  # of one platform
LTI_SERVICE_URLS = 20  # of one platform
LTI_TIES = 100  # LMS courses for one course
LTI_URL_LENGTH = 8000  # Canvas puts a whole token into a deep link's return URL
LTI_FORM_BYTES = 256 * KIB  # anyone may send one
LTI_LAUNCH_SECONDS = 600  # a token's age, whatever its own expiry
LTI_SKEW_SECONDS = 60
LTI_CHOOSING_SECONDS = 1800
LTI_KEYS_SECONDS = 3600  # for which a platform's keys are kept
LTI_CALL_SECONDS = 15
LTI_ANSWER_BYTES = 8 * MIB
LTI_PAGES = 1000  # of a roster, or of a list of columns
LTI_LIST_SECONDS = 240  # for all of them
LTI_COLUMNS = 5000  # of one LMS course
LTI_RETRY_SECONDS = 3600  # the longest pause between tries
LTI_SENDERS = 8  # LMS courses that one control sends to at once

# Control
BACKGROUND_WAITING = 1000  # of each kind of work; a sweep asks again for what is dropped

# Signing in
SESSION_SECONDS = 7 * 24 * 3600
OWN_TOKENS = 20  # of one person in one course
LINK_DEFAULT_SECONDS = 180 * 24 * 3600
LINK_SECONDS = 730 * 24 * 3600
SIGN_IN_PERIOD_SECONDS = 300  # in which the next three are counted
BROWSER_FAILURES = 10
ADDRESS_FAILURES = 100
PERSON_SIGN_INS = 100
UNGUESSABLE_LENGTH = 32  # of a token
SIGN_ON_SECONDS = 15 * 60  # from leaving for the campus's sign-on to coming back
SIGN_ON_CALL_SECONDS = 10  # of silence from its provider
SIGN_ON_CACHE_SECONDS = 3600  # of its addresses and keys
SIGN_ON_PATH_LENGTH = 500  # of the page that it then leads to; a longer one leads home

# The dashboard and the overview
COUNTED_LIVE = 1000  # workers and unfinished jobs; from there on, viewers share a sweep's count
CONCERNS_OF_A_KIND = 5
SUMMARISED_RESULTS = 2000  # of one run, for its histogram and pass rates
SHOWN_LOG_BYTES = 256 * KIB  # each of stdout and stderr


def longest_stage_seconds(timeout: float) -> float:
    return max(STAGE_STRETCH * timeout, timeout + STAGE_LEAST_WAIT_SECONDS)


def spell_bytes(size: float) -> str:
    """A size as messages and docs give it: `4 MiB`."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size:.0f} bytes"
