// Light or dark: the system's choice, until the user makes another.

const KEY = "relay-theme";

export function restoreTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "system";
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(KEY) ?? system) === system) localStorage.setItem(KEY, system === "dark" ? "light" : "dark");
  else localStorage.removeItem(KEY);
  restoreTheme();
}
