/** Runs the app's listeners. As upstream, what they throw is an unhandled rejection and stops nothing. */
export function runApp(run: () => void): void {
  try {
    run();
  } catch (error) {
    void Promise.reject(error);
  }
}
