// Light or dark: the system's, until the viewer chooses.

const system = matchMedia("(prefers-color-scheme: dark)");
const toggle = document.getElementById("theme");
const isDark = () => (localStorage.theme ?? (system.matches ? "dark" : "light")) === "dark";

function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  toggle.textContent = isDark() ? "Light theme" : "Dark theme";
  dispatchEvent(new Event("themechange"));
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

toggle.onclick = () => {
  localStorage.theme = isDark() ? "light" : "dark";
  apply();
};
system.addEventListener("change", apply);
apply();
