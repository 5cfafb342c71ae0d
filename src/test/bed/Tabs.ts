import type { BrowserContext, Page } from 'playwright-core';

/** Lends tabs. A new one starts a process and compiles the SDK, which costs more than most tests. */
export class Tabs {
  private readonly idle: Page[] = [];

  constructor(private readonly context: BrowserContext) {}

  /** A tab that shows `url` and has run nothing since. */
  async take(url: string) {
    const page = this.idle.pop() ?? (await this.create());
    if (page.url() !== url) await page.goto(url);
    return page;
  }

  /** Unloads what the tab ran. */
  async giveBack(page: Page) {
    await page.reload();
    this.idle.push(page);
  }

  private async create() {
    const page = await this.context.newPage();
    // tsx wraps named functions in __name(), also inside those that are sent to the page.
    await page.addInitScript('globalThis.__name = (target) => target');
    return page;
  }
}
