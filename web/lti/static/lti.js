// An LMS expects the chosen assignments in the frame in which it asked for them. So the window in
// which they were chosen hands its form to our page in that frame, if it was opened from one.

function waitingFrame() {
  try {
    return opener?.document.querySelector("#leave") && opener.document;
  } catch {
    return null; // the LMS itself opened this window
  }
}

const answer = document.querySelector("#answer");
const frame = answer && waitingFrame();
if (frame) {
  const copy = frame.body.appendChild(frame.importNode(answer, true));
  copy.hidden = true;
  // This window must stay until the post has begun, or the browser may drop it.
  frame.defaultView.addEventListener("pagehide", () => close());
  copy.submit();
} else {
  answer?.submit();
}

// An LMS answers each request for a launch once.
document.querySelector("#leave")?.addEventListener("submit", () => {
  document.querySelector("#left").hidden = false;
});
