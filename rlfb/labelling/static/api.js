export const $ = (id) => document.getElementById(id);

export async function request(method, path, body) {
  let response;
  try {
    const headers = body ? { "Content-Type": "application/json" } : {};
    response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  } catch {
    throw new Error("The server is not answering. If the run has ended, `rlfb label RUN` serves it again.");
  }
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  return response;
}

export async function call(method, path, body) {
  const response = await request(method, path, body);
  return response.status === 204 ? null : response.json();
}

export async function videoUrl(path) {
  return URL.createObjectURL(await (await request("GET", path)).blob());
}

export function showProblem(text) {
  $("problem").hidden = !text;
  $("problem").textContent = text ?? "";
}
