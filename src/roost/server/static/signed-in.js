import { key } from "./api.js";

const link = document.getElementById("go-on");
key.set(link.dataset.key);
location.replace(link.href);
