// The entry point of the API reference.
import { sendRequest } from "./client.js";

document.querySelector("#base-url").textContent = new URL(".", location).href.slice(0, -1);
sendRequest("GET", "workers").catch(() => {}); // ends a session whose cookie has outlived its token
