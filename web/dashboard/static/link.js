// Moves a sign-in link's secret from the address into the form. Without this, it is pasted there.

function takeSecret() {
  if (location.hash.length < 2 || location.hash === "#main") return;
  document.querySelector("[name=link]").value = location.hash.slice(1);
  document.getElementById("paste").hidden = true;
  document.querySelector("[role=alert]")?.remove();
}

takeSecret();
addEventListener("hashchange", takeSecret);
