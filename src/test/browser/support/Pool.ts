/** Runs jobs in order of arrival, as many at once as their weights allow. */
export class Pool {
  private readonly waiting: { weight: number; start: () => void }[] = [];

  constructor(private free: number) {}

  async run(weight: number, job: () => Promise<void>) {
    await new Promise<void>((start) => {
      this.waiting.push({ weight, start });
      this.admit();
    });
    try {
      await job();
    } finally {
      this.free += weight;
      this.admit();
    }
  }

  private admit() {
    while (this.waiting.length > 0 && this.waiting[0].weight <= this.free) {
      const { weight, start } = this.waiting.shift()!;
      this.free -= weight;
      start();
    }
  }
}
