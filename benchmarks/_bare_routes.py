"""The least that a grader's two calls could cost: one journaled update each, under gunicorn."""

from flask import Flask, Response, jsonify, request

from callboard.settings import Settings
from callboard.store import Store
from callboard.text import random_id

app = Flask(__name__)
_counters = Store.connect(Settings.from_env()).db["bare"]


@app.post("/api/v1/heartbeat/<grader>")
@app.route("/api/v1/grading_job/<grader>", methods=["GET", "POST"])
def job(grader: str) -> Response:
    result = request.get_json(force=True) if request.method == "POST" else None
    _counters.update_one({"_id": grader}, {"$inc": {"calls": 1}}, upsert=True)
    handed = {"grading_job_id": random_id(), "stages": [{"image": "a:3", "env": {}}]}
    return jsonify(status="success", data=None if result else handed)
