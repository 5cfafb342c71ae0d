import { dirname } from 'node:path';
import { expect } from 'chai';
import ts from 'typescript';
import { ours } from '../package/packages';

describe('an editor', () => {
  it('resolves every import of our source, and shows no error in it', () => {
    const engine = ours.path('src/room/RTCEngine.ts');
    const path = ts.findConfigFile(dirname(engine), ts.sys.fileExists)!;
    const { config } = ts.readConfigFile(path, ts.sys.readFile);
    const { options, fileNames } = ts.parseJsonConfigFileContent(config, ts.sys, dirname(path));
    expect(fileNames).to.include(engine);

    const program = ts.createProgram(fileNames, options);
    const errors = fileNames
      .flatMap((file) => program.getSemanticDiagnostics(program.getSourceFile(file)))
      .map((error) => ts.formatDiagnostic(error, ts.createCompilerHost(options)));
    expect(errors).to.deep.equal([]);
  });
});
