// The theme follows the system's until the user chooses light or dark.

import { icon } from "../parts/icons.js";

const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export function setUpTheme(button) {
  const { style } = document.documentElement;
  style.colorScheme = localStorage.getItem("theme") ?? "";
  button.append(icon("contrast"));
  button.onclick = () => {
    const next = (style.colorScheme || system()) === "dark" ? "light" : "dark";
    style.colorScheme = next === system() ? "" : next;
    localStorage.setItem("theme", style.colorScheme);
  };
}
